"""The search for uplinks, and how many had to be claimed."""

from typing import Annotated, Final, Literal

from msgspec import Meta, Struct

from smsengine.access.inputs import Id, checked
from smsengine.records.paging import Filter, Keyword, Page, Q, bounded, source, walk
from smsengine.records.sources import read_number
from smsengine.storage.database import Db
from smsengine.uplinks.uplink import Uplink

Status = Literal["unclaimed", "ambiguous", "unmatched", "matched", "claimed", "dismissed"]
MOST_COUNTED: Final = 20_000


class UplinkFilter(Filter, kw_only=True):
    number: Keyword | None = None
    text: Annotated[str, Meta(max_length=200)] | None = None
    tenant_id: Id | None = None
    application_id: Id | None = None
    channel_id: Id | None = None
    status: Status | None = None  # "unclaimed" is ambiguous or unmatched


async def uplinks(db: Db, wanted: UplinkFilter) -> Page[Uplink]:
    wanted = checked(wanted, UplinkFilter)
    indexed = {"application_id": wanted.application_id, "number": read_number(wanted.number)}
    is_unclaimed = wanted.status in ("unclaimed", "ambiguous", "unmatched")
    status = None if wanted.status == "unclaimed" else wanted.status
    async with bounded(db) as reader:

        async def expand(ids: list[int]) -> list[tuple[int, int, Uplink]]:
            rows = await reader.fetch(
                Q.whole_uplinks, ids=ids, text=wanted.text or None, channel_id=wanted.channel_id, status=status
            )
            return [(row[0], 0, Uplink(*row)) for row in rows]

        if wanted.tenant_id:
            found = source(reader, Q.tenants_uplinks, tenant_id=wanted.tenant_id, **indexed)
        else:
            found = source(reader, Q.uplinks, given_id=None, unclaimed=is_unclaimed, **indexed)
        return await walk(wanted, [found], expand, brisk=True)


class Matching(Struct, frozen=True):
    """Of the last 30 days' uplinks, the newest `MOST_COUNTED`."""

    total: int
    matched: int
    claimed: int
    claimed_for_candidate: int  # given to an application that the platform had suggested
    unclaimed: int
    dismissed: int


async def matching(db: Db) -> Matching:
    return Matching(*await db.fetchrow(Q.uplink_figures, low=Filter().ids()[0], most=MOST_COUNTED))
