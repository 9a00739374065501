"""Every movement of tenants' money: recharges, and what each message or task froze, spent and gave back.

A task freezes its total at once. Its `transfer` is the part of that which has become its messages' own freezes.
"""

from typing import Literal

from msgspec import Struct

from smsengine.access.inputs import Id, checked
from smsengine.records.paging import Filter, Keyword, Page, Q, Source, bounded, source, walk
from smsengine.records.sources import marked, messages_of, read_number
from smsengine.storage.database import Db
from smsengine.storage.queries import load_queries

OF_TASKS = load_queries(__file__, "ledger.sql")
Kind = Literal["recharge", "reversal", "freeze", "transfer", "charge", "release", "refund", "debit", "credit"]


class LedgerFilter(Filter, kw_only=True):
    tenant_id: Id | None = None
    application_id: Id | None = None
    kind: Kind | None = None  # debit and credit follow an operator's correction
    number: Keyword | None = None
    task_id: int | None = None  # its own lines, and its messages'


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
    task_id: int | None = None  # on a task's own line


async def ledger(db: Db, wanted: LedgerFilter) -> Page[Movement]:
    wanted = checked(wanted, LedgerFilter)
    number, kind = read_number(wanted.number), wanted.kind
    owner = {"tenant_id": wanted.tenant_id, "application_id": wanted.application_id}
    of_tasks = {"task_id": wanted.task_id, "kind": kind, **owner}
    async with bounded(db) as reader:

        async def expand(ids: list[int]) -> list[tuple[int, int, Movement]]:
            rows = await reader.fetch(Q.movements, ids=ids, low=ids[-1], high=ids[0], kind=kind, number=number, **owner)
            if not number:
                rows += await reader.fetch(OF_TASKS.movements, ids=ids, **of_tasks)
            return [(row[0], row[1], Movement(*row[2:])) for row in rows]

        sources: list[Source] = []
        if wanted.task_id:
            sources += [source(reader, OF_TASKS.messages, number=number, **of_tasks)]
        elif number:
            sources += [source(reader, Q.to_number, number=number)]
        elif kind in (None, "freeze", "charge"):
            sources += messages_of(reader, wanted.tenant_id, wanted.application_id)
        elif kind in ("release", "refund", "debit", "credit"):
            sources += marked(reader, [kind], wanted.tenant_id, wanted.application_id)
        if kind in (None, "recharge", "reversal") and not (number or wanted.application_id or wanted.task_id):
            sources += [source(reader, Q.recharges, tenant_id=wanted.tenant_id, kind=kind)]
        if kind in (None, "freeze", "transfer", "release") and not number:
            sources += [source(reader, OF_TASKS.moves, **of_tasks)]
        return await walk(wanted, sources, expand)
