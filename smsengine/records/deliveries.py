"""Receipts and uplinks on their way to customers: what is still owed, and each try."""

from typing import Literal

from msgspec import Struct

from smsengine.access.inputs import checked
from smsengine.records.paging import Filter, Id, Page, Q, bounded, source, walk
from smsengine.records.sources import messages_of
from smsengine.storage.database import Db

Kind = Literal["receipt", "uplink"]


class OwedFilter(Filter, kw_only=True):
    """The time is that at which it came to be owed."""

    application_id: Id | None = None
    kind: Kind | None = None
    state: Literal["waiting", "retrying"] | None = None


class TryFilter(Filter, kw_only=True):
    application_id: Id | None = None
    kind: Kind | None = None
    state: Literal["confirmed", "refused", "throttled", "unanswered", "expired"] | None = None


class Delivery(Struct, frozen=True):
    delivery_id: int
    subject_id: int  # the message or the uplink
    kind: Kind
    state: str
    at: int
    msg_id: int
    address: str
    tries: int
    tenant_id: int
    tenant: str
    application_id: int
    application: str


class Owed(Delivery, frozen=True):
    stat: str | None
    due_at: int | None  # None or 0 while it waits only for the customer


class Try(Delivery, frozen=True):
    written_at: int | None
    result: int | None
    is_last: bool


async def owed(db: Db, wanted: OwedFilter) -> Page[Owed]:
    wanted = checked(wanted, OwedFilter)
    async with bounded(db) as reader:
        found: dict[int, Owed] = {}

        async def propose(low: int, high: int, limit: int) -> list[int]:
            rows = await reader.fetch(
                Q.owed, low=low, high=high, limit=limit, application_id=wanted.application_id, kind=wanted.kind,
                state=wanted.state,
            )  # fmt: skip
            found.update((row[0], Owed(*row)) for row in rows)
            return [row[0] for row in rows]

        async def expand(ids: list[int]) -> list[tuple[int, int, Owed]]:
            return [(id_, 0, found[id_]) for id_ in ids]

        return await walk(wanted, [propose], expand, any_time=True)


async def tried(db: Db, wanted: TryFilter) -> Page[Try]:
    wanted = checked(wanted, TryFilter)
    application_id, kind, state = wanted.application_id, wanted.kind, wanted.state
    async with bounded(db) as reader:

        async def expand(ids: list[int]) -> list[tuple[int, int, Try]]:
            rows = await reader.fetch(
                Q.tries, ids=ids, low=ids[-1], high=ids[0], application_id=application_id, kind=kind, state=state
            )
            return [(row[0], row[1], Try(*row[2:])) for row in rows]

        uplinks = source(reader, Q.uplinks, application_id=application_id, number=None, given_id=None)
        if kind == "uplink":
            sources = [uplinks]
        elif state not in (None, "confirmed"):
            sources = [source(reader, Q.unconfirmed, state=state, application_id=application_id)]
        elif application_id:
            sources = [*messages_of(reader, None, application_id, is_open=False), uplinks]
        else:
            sources = [source(reader, Q.tried)]
        return await walk(wanted, sources, expand)
