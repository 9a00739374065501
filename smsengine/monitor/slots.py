"""Keeps `monitor_slots` equal to the facts, as a part of the projector's transaction.

Nothing is stored for a message. When one gets new facts, its sample is worked out without them and with them, and the
difference is added, which is exact however late or out of order the facts come.
"""

from collections.abc import Sequence

from smsengine import clock
from smsengine.monitor.views import REVISED_FOR, VIEWS
from smsengine.storage.database import Db
from smsengine.storage.queries import load_queries

Q = load_queries(__file__, "slots.sql")


async def fold(db: Db, ranges: Sequence[tuple[int, int]], writers: list[int] | None) -> None:
    """Add what these transactions wrote in these ranges of ids, or all that has been folded if `writers` is None.

    Call it before the projector's cursor moves past them.
    """
    unfolded, where = await db.fetchval(Q.unfolded), bounds(ranges)
    counted = [] if writers is None else await db.fetch(Q.counted_ranges, **where, hidden=unfolded)
    await db.execute(
        Q.add,
        **where,
        hidden=list(set(unfolded).difference(writers or ())),
        old_firsts=[first for first, _ in counted],
        old_lasts=[last for _, last in counted],
        old_hidden=unfolded if counted else [],
        quick=VIEWS["channel"].limits,
        slow=VIEWS["overall"].limits,
        since=0 if writers is None else clock.now() - REVISED_FOR,  # an expired slot must not come back in part
    )


async def forget_day(db: Db, day: int) -> None:
    """Take out the messages that came on this day, before they are folded again."""
    await db.execute(Q.forget_day, day=day, views=list(VIEWS))


def bounds(ranges: Sequence[tuple[int, int]]) -> dict[str, object]:
    firsts, lasts = zip(*ranges, strict=True)
    return {"firsts": firsts, "lasts": lasts, "low": min(firsts), "high": max(lasts)}
