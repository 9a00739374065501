"""This feature in the snapshot."""

from smsengine.sending.snapshot import Piece


class Links(Piece):
    pass
