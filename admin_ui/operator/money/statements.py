"""Tenants' monthly statements. The client portal shows its own with the same shapes and pages."""

from datetime import date, datetime
from functools import partial
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from admin_ui.framework.actions import Id
from admin_ui.framework.area import Area
from admin_ui.framework.listing import Export, Filters, Select, csv_rows
from admin_ui.framework.routes import Menu
from admin_ui.framework.values import Download, shaped
from admin_ui.framework.visit import Visit
from smsengine.billing.money import Yuan
from smsengine.errors import say
from smsengine.reports import statements
from smsengine.statistics import figures
from smsengine.statistics.calendar import read_month

area = Area("statements")


class Statement(Struct):
    """Opening + recharged + charged + refunded = closing, so `charged` is negative."""

    id: int
    number: str
    month: str
    issued_at: datetime
    tenant_id: int
    tenant: str
    opening: Yuan
    recharged: Yuan
    charged: Yuan
    refunded: Yuan
    closing: Yuan


class Entry(Struct, kw_only=True):
    kind: Literal["recharge", "reversal", "charge", "refund"]
    description: str
    recharge_id: int | None = None
    day: date | None = None  # of a recharge
    application_id: int | None = None
    application: str | None = None
    sent_in: str | None = None  # the month in which the messages came
    units: int | None = None
    amount: Yuan
    balance: Yuan


class Detail(Struct):
    statement: Statement
    lines: list[Entry]


_DESCRIPTIONS = {
    "recharge": say("Recharge {id} on {day}"),
    "reversal": say("Reversal {id} on {day}"),
    "charge": say("Charges for messages of {month}"),
    "refund": say("Refunds for messages of {month}"),
}


def select(tenant_id: int | None, month: date | None = None) -> Select[Statement]:
    return Select(statements.Q.list_statements, partial(shaped, Statement), tenant_id=tenant_id, month=month)


async def detail(visit: Visit, statement_id: int, tenant_id: int | None) -> Detail:
    row = await statements.read(visit.database, statement_id, tenant_id)
    lines, balance = [], row["opening"]
    for line in row["lines"]:
        balance += line["amount"]
        day, month = line.get("day"), line.get("sent_in", "")[:7] or None
        description = say(_DESCRIPTIONS[line["kind"]], id=line.get("recharge_id"), day=day, month=month)
        shown = {"day": day and date.fromisoformat(day), "sent_in": month, "amount": Yuan(line["amount"])}
        lines.append(Entry(**line | shown, description=visit.translate(description), balance=Yuan(balance)))
    return Detail(shaped(Statement, row), lines)


def as_file(visit: Visit, found: Detail) -> Download:
    head = found.statement
    rows: list[list[Any]] = [
        [say("Entry"), say("Application"), say("Billing units"), say("Amount"), say("Balance")],
        [say("Opening balance"), None, None, None, head.opening],
        *([each.description, each.application, each.units, each.amount, each.balance] for each in found.lines),
        [say("Closing balance"), None, None, None, head.closing],
    ]
    names: list[list[Any]] = [
        [say("Statement"), say("Tenant"), say("Month")],
        *[[head.number, head.tenant, head.month]] * (len(rows) - 1),
    ]
    content = csv_rows(visit, [name + row for name, row in zip(names, rows, strict=True)])
    return Download(f"statement-{head.number}.csv", "\ufeff".encode() + content, "text/csv")


class StatementFilters(Filters):
    tenant_id: Id | None = None
    month: Annotated[str, Meta(max_length=20, description="Such as 2026-03")] | None = None


async def _choices(visit: Visit) -> dict[str, object]:
    return {"choices": await figures.names(visit.database)}


_COLUMNS = {
    "number": say("Statement"),
    "tenant": say("Tenant"),
    "month": say("Month"),
    "opening": say("Opening balance"),
    "recharged": say("Recharges"),
    "charged": say("Charges"),
    "refunded": say("Refunds"),
    "closing": say("Closing balance"),
}


@area.listing(
    "/statements",
    "statements/index.html",
    api="/statements",
    title=say("Monthly statements"),
    permission="money",
    menu=Menu("reports", "file-text", 40),
    extras=_choices,
    export=Export(_COLUMNS),
)
async def index(visit: Visit, query: StatementFilters) -> Select[Statement]:
    return select(query.tenant_id, read_month(query.month) if query.month else None)


@area.page(
    "/statements/<id:statement_id>",
    "statements/show.html",
    api="/statements/<id:statement_id>",
    title=say("Statement"),
    permission="money",
    under="statements.index",
)
async def show(visit: Visit, statement_id: int) -> Detail:
    return await detail(visit, statement_id, None)


@area.download("/statements/<id:statement_id>/download", title=say("Statement"), permission="money")
async def download(visit: Visit, statement_id: int) -> Download:
    return as_file(visit, await detail(visit, statement_id, None))
