"""Holds what the stand-ins and the customer saw of notifications against the promises. No I/O."""

from collections import Counter
from collections.abc import Iterator
from decimal import Decimal

from bench.faults import scene
from bench.faults.record import Notice, Record

LATE_SECONDS = 1  # from the engine's last look at the clock until a busy stand-in has read the request
_GOOD = "accepted", "delivered"


def spent(record: Record) -> Decimal:
    return sum((Decimal(charged) for notice in record.notices for *_, charged in notice.attempts), Decimal(0))


def breaches(record: Record) -> Iterator[tuple[str, str]]:
    """Each with its case."""
    after_thaws, doubts = Counter[tuple[float, str]](), 0
    for index, notice in enumerate(record.notices):
        if breach := _judge(notice):
            yield breach, f"{index}: {notice}"
        doubts += len(notice.taken - {medium for medium, status, _ in notice.attempts if status in _GOOD})
        for medium, at in notice.arrivals:
            if notice.expires_at and at > notice.expires_at + LATE_SECONDS:
                # A process that was frozen in the middle of writing a request finishes it.
                thaw = next((end for end in record.thaws if 0 <= at - end < LATE_SECONDS), None)
                after_thaws[thaw or 0, medium] += 1
                if thaw is None or after_thaws[thaw, medium] > scene.CENTRE_WINDOW:
                    yield "notification sent after its expiry", f"{index}: {notice}"
    if doubts > record.shocks * len(scene.PRICES) * scene.CENTRE_WINDOW:
        yield "more media used for free than doubts", f"{doubts} after {record.shocks} faults of the engine"


def _judge(notice: Notice) -> str | None:
    if notice.refusal:  # its customer kept trying until it was too late
        is_fair = notice.expires_at and notice.refusal in ("INVALID_TIME", "EXPIRED")
        return None if is_fair and not (notice.arrivals or notice.told) else "notification refused, or refused yet sent"
    if not notice.told or notice.status in (None, "sending"):
        return "notification lost"
    if notice.told != {(notice.id, notice.status)}:
        return "notification stored twice, or with two endings"
    for medium, status, charged in notice.attempts:
        if Decimal(charged) != (scene.PRICES[medium] if status in _GOOD else 0):
            return "medium charged wrongly"
        if status in _GOOD and medium not in notice.taken:
            return "medium charged, and never used"
        # One whose answer was lost may end in any way but as a dead address.
        if medium in notice.taken and status == "undelivered":
            return "medium used, and not charged"
    media, statuses = [each[0] for each in notice.attempts], [each[1] for each in notice.attempts]
    if len(set(media)) < len(media) or any(status in _GOOD for status in statuses[:-1]):
        return "medium tried twice, or after a success"
    if not {medium for medium, _ in notice.arrivals} <= set(media):
        return "medium used, and not charged"
    if notice.status in _GOOD:
        return None if statuses[-1:] == [notice.status] else "notification's status is not its last medium's"
    if not notice.has_fallback:
        return None
    # An SMS is always delivered here, so only the time or a doubt can keep a notification from its person.
    is_in_doubt = statuses[-1:] == ["timeout"] and (notice.expires_at or media[-1] == "sms")
    return None if is_in_doubt or (notice.status == "expired" and notice.expires_at) else "notification lost"
