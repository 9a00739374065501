"""The audit log, of what people did, and the system log, of what happened."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

from admin_ui.framework.actions import Id
from admin_ui.framework.area import Area
from admin_ui.framework.language import originals
from admin_ui.framework.listing import Dated, Export, Search, Select
from admin_ui.framework.routes import Menu
from admin_ui.framework.values import shaped
from admin_ui.framework.visit import Visit
from smsengine.access.audit import Q
from smsengine.access.inputs import Missing
from smsengine.errors import say
from smsengine.storage.connection import Row
from smsengine.storage.queries import Query
from smsengine.tenants.tenants import tenant_choices

area = Area("logs")
MOST_EXPORTED = 10_000


class AuditFilters(Dated):
    search: Search = ""
    actor: Search = ""
    kind: Search = ""
    subject_id: Id | None = None
    tenant_id: Id | None = None


class AuditRow(Struct):
    id: int
    at: datetime
    actor: str
    action: str
    kind: str
    subject_id: int | None
    subject: str
    tenant: str | None  # that acted, or whose thing the subject is
    detail: dict[str, Any]
    request: dict[str, Any] | None


def _audit_row(row: Row) -> AuditRow:
    subject = say(row["subject"]) if row["action"] in ("requested", "exported") else row["subject"]  # a route's title
    return shaped(AuditRow, row, action=say(row["action"]), kind=say(row["kind"]), subject=subject)


async def _audit_choices(visit: Visit) -> dict[str, object]:
    return {
        "kinds": {row["kind"]: visit.translate(row["kind"]) for row in await visit.database.fetch(Q.audit_kinds)},
        "tenants": await tenant_choices(visit.database, with_archived=True),
    }


_AUDIT_COLUMNS = {
    "id": say("Operation number"),
    "at": say("Time"),
    "actor": say("Operator"),
    "action": say("Action"),
    "kind": say("Module"),
    "subject_id": say("Resource ID"),
    "subject": say("Subject"),
    "tenant": say("Tenant"),
    "detail": say("Details"),
    "request": say("Request"),
}


@area.listing(
    "/audit-logs",
    "logs/audit.html",
    api="/audit-logs",
    title=say("Audit log"),
    permission="logs",
    menu=Menu("system", "clipboard-list", 80),
    extras=_audit_choices,
    export=Export(_AUDIT_COLUMNS, MOST_EXPORTED),
)
async def audit_log(visit: Visit, query: AuditFilters) -> Select[AuditRow]:
    since, until = query.period()
    return Select(
        Q.list_audit,
        _audit_row,
        id=None,
        search=query.search.strip(),
        actor=query.actor.strip(),
        kind=query.kind,
        subject_id=query.subject_id,
        tenant_id=query.tenant_id,
        since=since,
        until=until,
    )


class AuditPage(Struct):
    entry: AuditRow


@area.page(
    "/audit-logs/<big:entry_id>",
    "logs/audit_entry.html",
    api="/audit-logs/<big:entry_id>",
    title=say("Log entry"),
    permission="logs",
    under="logs.audit_log",
)
async def audit_entry(visit: Visit, entry_id: int) -> AuditPage:
    return AuditPage(_audit_row(await _one(visit, Q.list_audit, entry_id, search="", actor="", kind="")))


class EventFilters(Dated):
    search: Search = ""
    level: Literal["info", "warning", "error"] | None = None
    tenant: Search = ""
    application_id: Id | None = None
    channel_id: Id | None = None


class EventRow(Struct):
    id: int
    at: datetime
    level: str
    event: str
    tenant: str | None
    application: str | None
    channel: str | None
    detail: dict[str, Any]


def _event_row(row: Row) -> EventRow:
    return shaped(EventRow, row, event=say(row["event"]), level=say(row["level"]))


async def _tenants(visit: Visit) -> dict[str, object]:
    return {"tenants": [row["name"] for row in await visit.database.fetch(Q.tenant_names, with_archived=True)]}


_EVENT_COLUMNS = {
    "at": say("Time"),
    "level": say("Level"),
    "event": say("Event"),
    "tenant": say("Tenant"),
    "application": say("Application"),
    "channel": say("Channel"),
    "detail": say("Details"),
}


@area.listing(
    "/system-logs",
    "logs/system.html",
    api="/system-logs",
    title=say("System log"),
    permission="logs",
    menu=Menu("system", "scroll-text", 90),
    extras=_tenants,
    export=Export(_EVENT_COLUMNS, MOST_EXPORTED),
)
async def system_log(visit: Visit, query: EventFilters) -> Select[EventRow]:
    since, until = query.period()
    search = query.search.strip()
    return Select(
        Q.list_system_log,
        _event_row,
        id=None,
        search=search,
        events=originals(search),
        level=query.level,
        tenant=query.tenant,
        application_id=query.application_id,
        channel_id=query.channel_id,
        since=since,
        until=until,
    )


class EventPage(Struct):
    entry: EventRow


@area.page(
    "/system-logs/<big:entry_id>",
    "logs/system_entry.html",
    api="/system-logs/<big:entry_id>",
    title=say("Log entry"),
    permission="logs",
    under="logs.system_log",
)
async def system_entry(visit: Visit, entry_id: int) -> EventPage:
    return EventPage(_event_row(await _one(visit, Q.list_system_log, entry_id, search="", tenant="")))


async def _one(visit: Visit, query: Query, entry_id: int, **unfiltered: str) -> Row:
    row = await visit.database.fetchrow(query, **query.only(id=entry_id, **unfiltered))
    if row is None:
        raise Missing("", "there is no such log entry")
    return row
