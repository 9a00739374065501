"""This feature in the snapshot."""

from smsengine.sending.snapshot import Piece


class Holds(Piece):
    pass
