"""How the handing over of receipts and uplinks has gone in the last 24 hours, from the stored tries."""

from collections import Counter, defaultdict
from typing import Final

from msgspec import Struct

from smsengine import clock
from smsengine.records.paging import Q, bounded
from smsengine.storage.database import Db

HOURS: Final = 24
MOST_COUNTED = 20_000  # of each fate


class Counts(Struct):
    confirmed: int = 0
    refused: int = 0
    throttled: int = 0
    unanswered: int = 0
    expired: int = 0
    given_up: int = 0  # of those that failed, the ones that no try followed
    waited: int = 0  # the confirmed ones' milliseconds since they came to be owed, summed
    confirmed_at: int | None = None  # the latest
    failed_at: int | None = None

    @property
    def failed(self) -> int:
        return self.refused + self.throttled + self.unanswered + self.expired

    def add(self, fate: str, count: int, lasts: int, waited: int, at: int) -> None:
        setattr(self, fate, getattr(self, fate) + count)
        if fate == "confirmed":
            self.waited += waited
            self.confirmed_at = max(at, self.confirmed_at or 0)
        else:
            self.given_up += lasts
            self.failed_at = max(at, self.failed_at or 0)


class Figures(Struct, frozen=True):
    total: Counts
    by_hour: dict[int, Counts]  # oldest first, with the empty ones
    by_line: dict[tuple[int, str], Counts]  # by application and transport
    capped: list[str]  # the fates of which there were more than were counted


async def figures(db: Db) -> Figures:
    since = (clock.now() // clock.HOUR + 1 - HOURS) * clock.HOUR
    async with bounded(db) as reader:
        rows = await reader.fetch(Q.lately_tried, since=since, most=MOST_COUNTED)
    total, by_hour = Counts(), {since + n * clock.HOUR: Counts() for n in range(HOURS)}
    by_line: defaultdict[tuple[int, str], Counts] = defaultdict(Counts)
    counted: Counter[str] = Counter()
    for application_id, transport, fate, hour, *sums in rows:
        counted[fate] += sums[0]
        for counts in total, by_hour[min(hour, max(by_hour))], by_line[application_id, transport]:
            counts.add(fate, *sums)
    return Figures(total, by_hour, by_line, [fate for fate, count in counted.items() if count == MOST_COUNTED])
