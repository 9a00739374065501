"""Time-ordered ids: 41 bits of milliseconds since 2026, a 16-bit counter, a 6-bit node. The schema agrees."""

from smsengine import clock

_EPOCH = 1_767_225_600_000
_STEP = 1 << 6
_SINCE_FIRST_DAY = _EPOCH - clock.start_of(0)


def first_id(moment: int) -> int:
    return (moment - _EPOCH) << 22


def moment_of(id_: int) -> int:
    return (id_ >> 22) + _EPOCH


def day_of_id(id_: int) -> int:
    return ((id_ >> 22) + _SINCE_FIRST_DAY) // clock.DAY


class Ids:
    """One node's ids. They keep rising when the clock steps back."""

    def __init__(self, node: int) -> None:
        self._node = node
        self.last = node

    def take(self, now: int) -> int:
        following, earliest = self.last + _STEP, (now - _EPOCH) << 22
        self.last = following = following if following > earliest else earliest | self._node
        return following
