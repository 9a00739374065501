"""Every movement of tenants' money: recharges, and what each message froze, spent and gave back."""

from typing import Literal

from msgspec import Struct

from smsengine.access.inputs import checked
from smsengine.records.paging import Filter, Id, Keyword, Page, Q, Source, bounded, source, walk
from smsengine.records.sources import marked, messages_of, read_number
from smsengine.storage.database import Db

Kind = Literal["recharge", "reversal", "freeze", "charge", "release", "refund", "debit", "credit"]


class LedgerFilter(Filter, kw_only=True):
    tenant_id: Id | None = None
    application_id: Id | None = None
    kind: Kind | None = None  # debit and credit follow an operator's correction
    number: Keyword | None = None


class Movement(Struct, frozen=True):
    at: int
    kind: str
    cash: int  # the change to each
    frozen: int
    tenant_id: int
    tenant: str
    application_id: int | None
    application: str | None
    message_id: int | None
    address: str | None
    recharge_id: int | None
    cash_after: int | None
    actor: str | None
    note: str | None


async def ledger(db: Db, wanted: LedgerFilter) -> Page[Movement]:
    wanted = checked(wanted, LedgerFilter)
    number, kind = read_number(wanted.number), wanted.kind
    owner = {"tenant_id": wanted.tenant_id, "application_id": wanted.application_id}
    async with bounded(db) as reader:

        async def expand(ids: list[int]) -> list[tuple[int, int, Movement]]:
            rows = await reader.fetch(Q.movements, ids=ids, low=ids[-1], high=ids[0], kind=kind, number=number, **owner)
            return [(row[0], row[1], Movement(*row[2:])) for row in rows]

        sources: list[Source] = []
        if number:
            sources += [source(reader, Q.to_number, number=number)]
        elif kind in (None, "freeze", "charge"):
            sources += messages_of(reader, wanted.tenant_id, wanted.application_id)
        elif kind in ("release", "refund", "debit", "credit"):
            sources += marked(reader, [kind], wanted.tenant_id, wanted.application_id)
        if kind in (None, "recharge", "reversal") and not number and not wanted.application_id:
            sources += [source(reader, Q.recharges, tenant_id=wanted.tenant_id, kind=kind)]
        return await walk(wanted, sources, expand)
