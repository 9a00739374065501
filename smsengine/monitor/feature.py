"""This feature in a running node."""

from smsengine.sending.feature import Feature


class Monitor(Feature):
    pass
