"""A tenant's balance with its warning, its recharges and its ledger."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict

from admin_ui.client.shared import applications
from admin_ui.framework.actions import Id
from admin_ui.framework.area import Area
from admin_ui.framework.listing import Export, Filters, Select
from admin_ui.framework.routes import Menu
from admin_ui.framework.values import BigId, shaped
from admin_ui.framework.visit import Banner, Visit
from admin_ui.framework.walking import Timed, Walk
from admin_ui.operator.money.billing import Direction, LowBalance, note_of
from smsengine import clock
from smsengine.access.inputs import Missing
from smsengine.billing import accounts
from smsengine.billing.accounts import Q
from smsengine.billing.money import Yuan
from smsengine.errors import say
from smsengine.records import ledger as movements
from smsengine.records.paging import Keyword
from smsengine.storage.connection import Row

area = Area("client_billing")


class Balance(Struct):
    available: Yuan  # cash + credit - frozen
    cash: Yuan
    frozen: Yuan
    credit: Yuan
    spent_today: Yuan
    returned_today: Yuan
    low_balance: Yuan | None  # as it is set
    threshold: Yuan  # as it holds
    is_low: bool


@area.page(None, None, api="/billing/balance", title=say("Balance"), permission="finance")
async def balance(visit: Visit) -> Balance:
    return shaped(Balance, await accounts.read_balance(visit.database, visit.tenant_id))


@area.pending(say("The balance is low"), "client_billing.index")
async def is_low(visit: Visit) -> int:
    return int((await balance(visit)).is_low)


@area.banner
async def warning(visit: Visit) -> Banner | None:
    """Whoever sends is warned too, but without the figures."""
    if visit.user.suspended or not visit.user.permissions & {"finance", "send", "integrate"}:
        return None
    if not (found := await balance(visit)).is_low:
        return None
    if found.available <= 0:
        tone, text = "bad", say("There is no money available, so nothing can be sent. Ask the operator for a recharge.")
    elif visit.may("finance"):
        tone, text = (
            "warn",
            say("Only {yuan} yuan is available. Ask the operator for a recharge.", yuan=found.available),
        )
    else:
        tone, text = "warn", say("The balance is running low. Tell your administrator.")
    return Banner(tone, text, "client_billing.index")


@area.action("PUT", "/billing/low-balance", title=say("Low-balance warning"), permission="finance")
async def set_low_balance(visit: Visit, entry: LowBalance) -> None:
    await accounts.set_low_balance(visit.db, visit.actor, entry.low_balance, visit.tenant_id)


class Recharge(Struct):
    id: int
    at: datetime
    tenant_id: int
    tenant: str
    kind: Direction
    amount: Yuan
    cash_before: Yuan
    cash_after: Yuan
    note: str


def _recharges(visit: Visit, recharge_id: int | None = None) -> Select[Recharge]:
    def make(row: Row) -> Recharge:
        return shaped(Recharge, row, kind=say(row["kind"]), note=note_of(row["note"]))

    return Select(
        Q.list_recharges,
        make,
        id=recharge_id,
        tenant_id=visit.tenant_id,
        kind=None,
        search=None,
        since=None,
        until=None,
    )


async def _account(visit: Visit) -> dict[str, object]:
    return {"account": await balance(visit)}


_RECHARGE_COLUMNS = {
    "id": say("Order number"),
    "at": say("Time"),
    "kind": say("Kind"),
    "amount": say("Amount"),
    "cash_before": say("Balance before"),
    "cash_after": say("Balance after"),
    "note": say("Note"),
}


@area.listing(
    "/billing",
    "client_billing/index.html",
    api="/billing/recharges",
    title=say("Balance and recharges"),
    permission="finance",
    menu=Menu("billing", "wallet", 10),
    extras=_account,
    export=Export(_RECHARGE_COLUMNS),
)
async def index(visit: Visit, query: Filters) -> Select[Recharge]:
    return _recharges(visit)


class Receipt(Struct):
    recharge: Recharge


@area.page(
    "/billing/recharges/<id:recharge_id>",
    "billing/receipt.html",
    api="/billing/recharges/<id:recharge_id>",
    title=say("Recharge receipt"),
    permission="finance",
    under="client_billing.index",
)
async def receipt(visit: Visit, recharge_id: int) -> Receipt:
    select = _recharges(visit, recharge_id)
    if not (rows := await select.rows(visit, None, 1)):
        raise Missing("", "there is no such recharge")
    return Receipt(select.make(rows[0]))


class LedgerFilters(Timed):
    application_id: Id | None = None
    task_id: BigId | None = None
    kind: movements.Kind | None = None
    number: Keyword = ""


class Movement(Struct):
    at: datetime
    kind: movements.Kind
    cash: Yuan  # the change to each
    frozen: Yuan
    application_id: int | None
    application: str | None
    message_id: BigId | None
    task_id: BigId | None
    address: str | None
    recharge_id: int | None
    cash_after: Yuan | None
    note: str | None


def _movement(row: movements.Movement) -> Movement:
    return shaped(Movement, asdict(row), at=clock.in_beijing(row.at), kind=say(row.kind), note=note_of(row.note))


_LEDGER_COLUMNS = {
    "at": say("Time"),
    "application": say("Application"),
    "kind": say("Kind"),
    "cash": say("Change in cash"),
    "frozen": say("Change in frozen"),
    "message_id": say("Message ID"),
    "task_id": say("Task ID"),
    "address": say("Mobile"),
    "recharge_id": say("Order number"),
    "cash_after": say("Balance after"),
    "note": say("Note"),
}


@area.listing(
    "/billing/ledger",
    "billing/ledger.html",
    api="/billing/transactions",
    title=say("Ledger"),
    permission="finance",
    menu=Menu("billing", "book-open-text", 20),
    extras=applications,
    export=Export(_LEDGER_COLUMNS),
)
async def ledger(visit: Visit, query: LedgerFilters) -> Select[Movement]:
    return Walk(movements.ledger, movements.LedgerFilter, query, _movement, tenant_id=visit.tenant_id)
