"""The addresses that bench/portal.py times. They come from the route table, so a new list or filter is timed too."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from msgspec import inspect as types

from admin_ui.framework.listing import Filters
from admin_ui.framework.routes import Route
from admin_ui.portal import operator_portal
from bench.harness.processes import BenchError
from smsengine.cmpp.stamps import unsigned
from smsengine.statistics.figures import today
from smsengine.storage.database import Database

Values = dict[str, list[Any]]  # by the name of a filter or of a path's variable

# The first of each is common and the last is rare, which makes a search read far.
_IDS = {
    "tenant_id": "tenants WHERE name ^@ 'history'",
    "application_id": "applications WHERE tenant_id IN (SELECT id FROM tenants WHERE name ^@ 'history')",
    "channel_id": "channels WHERE name ^@ 'history'",
    "signature_id": "signatures",
    "template_id": "templates",
    "group_id": "channel_groups",
    "recharge_id": "recharges",
    "uplink_id": "uplinks",
    "user_id": "users",
}
# The history has no such rows, so they have no detail to time, and a filter by one reads as far as it may.
_ABSENT = {
    "alert_id", "batch_id", "import_id", "link_id", "notification_id", "recipient_id", "review_id", "statement_id",
    "task_id",
}  # fmt: skip
# The first two need a window, and bench/monitor.py times them. The history has no template for the others.
_LEFT_OUT = {"monitor.history", "monitor.sample_list", "notifications.template", "notifications.template_form"}
_SPREAD = """
SELECT m.* FROM (SELECT min(id) AS low, max(id) AS high FROM messages) ends, generate_series(1, 50) n,
    LATERAL (SELECT id, msg_id, address FROM messages WHERE id >= low + (high - low) / 51 * n ORDER BY id LIMIT 1) m"""


@dataclass(frozen=True)
class Case:
    name: str
    urls: list[str]  # taken in turn
    twin: str | None  # a list's JSON
    is_detail: bool


async def find_cases(db: Database) -> list[Case]:
    values: Values = {"entry_id": [1], "subject_id": [1], "province": ["浙江"], "kind": ["smtp"]}
    values |= {name: [1] for name in _ABSENT} | {"month": [f"{today():%Y-%m}"]}
    for name, rows in _IDS.items():
        values[name] = list(await db.fetchrow(f"SELECT min(id), max(id) FROM {rows}"))
    messages = await db.fetch(_SPREAD)
    first = messages[0]
    values |= {"message_id": [row["id"] for row in messages], "id": [first["id"], unsigned(first["msg_id"])]}
    values["number"] = values["keyword"] = [first["address"]]
    routes = [
        route
        for route in operator_portal().routes
        if route.method == "GET" and route.kind not in ("export", "download") and route.name not in _LEFT_OUT
    ]
    pages = {route.name for route in routes if route.is_html}
    wanted = [route for route in routes if route.is_html or route.name not in pages]
    return [case for route in wanted if route.area not in ("auth", "shell") for case in _cases(route, values)]


def _cases(route: Route, values: Values) -> Iterator[Case]:
    portal, is_list = operator_portal(), bool(route.input and issubclass(route.input, Filters))
    variable = route.path.partition("<")[2].partition(">")[0].rpartition(":")[2]
    if variable in _ABSENT:
        return
    paths = [{variable: value} for value in _known(route, variable, values)] if variable else [{}]
    for query in [{}, *_filters(route, values), *_combinations(values).get(route.name, ())] if is_list else [{}]:
        yield Case(
            f"{route.name} {urlencode(query)}".strip(),
            [portal.url(route.name, route.kind, **path, **query) for path in paths],
            portal.url(route.name, "json", **paths[0], **query) if is_list else None,
            is_detail=bool(variable) and not is_list,
        )


def _filters(route: Route, values: Values) -> Iterator[dict[str, Any]]:
    """Each filter alone, with each of its choices."""
    shape = types.type_info(route.input)
    assert isinstance(shape, types.StructType)
    for field in shape.fields:
        name, kind = field.encode_name, field.type
        kind = kind.types[0] if isinstance(kind, types.UnionType) else kind
        if name in Filters.__struct_fields__ or (route.name, name) == ("messages.index", "text"):  # it needs a range
            continue
        if route.name.startswith("reports.") and name == "channel_id":  # it needs `by`
            continue
        match kind:
            case types.LiteralType():
                choices: Any = kind.values
            case types.BoolType():
                choices = ["true"]
            case types.DateType():
                choices = [today() - timedelta(15)]
            case types.DateTimeType():
                choices = [f"{today() - timedelta(15)}T12:00"]
            case types.StrType() if name not in values:
                choices = ["1999999" if route.area == "numbering" else "absent"]
            case _:
                choices = _known(route, name, values)
        yield from ({name: choice} for choice in choices)


def _combinations(values: Values) -> dict[str, list[dict[str, Any]]]:
    """Filters that are each common, and together rare or absent."""
    (big, rare), (big_app, rare_app), (busy, spare) = (values[f"{n}_id"] for n in ("tenant", "application", "channel"))
    return {
        "messages.index": [
            {"tenant_id": big, "status": "canceled"},
            {"tenant_id": big, "channel_id": spare, "status": "timeout"},
            {"channel_id": busy, "status": "rejected"},
            {"tenant_id": rare, "text": "absent"},
            {"tenant_id": big, "text": "12"},
            {"tenant_id": big, "text": "absent"},
            {"since": f"{today()}T00:00", "text": "absent"},
        ],
        "protocol.index": [
            {"direction": "to_carrier", "packet": "SUBMIT"},
            {"direction": "from_customer", "result": "failed"},
            {"packet": "DELIVER_RESP", "result": "failed"},
        ],
        "billing.ledger": [{"kind": "charge", "application_id": big_app}, {"kind": "refund", "tenant_id": rare}],
        "deliveries.tries": [{"application_id": rare_app, "state": "unanswered"}],
        "reports.profit": [{"by": "channel", "channel_id": busy}],
        "reports.quality": [{"by": "channel", "channel_id": busy}],
        "statistics.index": [{"tenant_id": big, "channel_id": busy, "by": "signature"}],
    }


def _known(route: Route, name: str, values: Values) -> list[Any]:
    if name not in values:
        raise BenchError(f"bench/portal_cases.py has no value for {name} of {route.name}")
    return values[name]
