"""Wall time. It is stored as Unix milliseconds; days and displays are Beijing's, whatever the host's zone."""

import time
from datetime import datetime, timedelta, timezone

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

BEIJING = timezone(timedelta(hours=8))
_OFFSET = 8 * HOUR


def now() -> int:
    return time.time_ns() // 1_000_000


def day_of(moment: int) -> int:
    """The Beijing day of a moment, counted from 1970-01-01."""
    return (moment + _OFFSET) // DAY


def start_of(day: int) -> int:
    return day * DAY - _OFFSET


def in_beijing(moment: int) -> datetime:
    return datetime.fromtimestamp(moment / SECOND, BEIJING)


def from_monotonic(reading: float) -> datetime:
    """When `time.monotonic()` gave this."""
    return in_beijing(now() - int((time.monotonic() - reading) * SECOND))
