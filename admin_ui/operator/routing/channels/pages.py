"""Channels: how they stand, their settings, and test messages."""

from collections.abc import Callable, Iterable
from datetime import date, datetime, timedelta
from typing import Any, Literal

from msgspec import Struct, structs
from msgspec.structs import replace

from admin_ui.framework.actions import Created, Preflight, Reason
from admin_ui.framework.area import Area
from admin_ui.framework.listing import Filters, Search, Select
from admin_ui.framework.routes import Menu
from admin_ui.framework.values import BigId, shaped
from admin_ui.framework.visit import Visit
from smsengine import clock
from smsengine.access import audit
from smsengine.access.audit import Change
from smsengine.access.inputs import Name, Switch
from smsengine.billing.money import Yuan
from smsengine.channels import pool, testing
from smsengine.channels.kinds import KINDS
from smsengine.channels.standing import Standing, standing, standing_elsewhere
from smsengine.errors import say
from smsengine.filing.copying import copy_columns, copy_filings
from smsengine.logs import mask
from smsengine.routing import channels, switches
from smsengine.routing.channels import CHANNELS, ChannelInput, Q
from smsengine.routing.provinces import PROVINCES
from smsengine.sending.message import MEDIA, Network
from smsengine.statistics import figures
from smsengine.storage.connection import Row

area = Area("channels")
ONE = "/channels/<id:channel_id>"


class ChannelFilters(Filters):
    search: Search = ""
    carrier: Literal[Network, "all"] | None = None
    status: Switch | None = None


class ChannelRow(Struct):
    id: int
    name: str
    status: Switch
    kind: str
    carrier: str
    region: str
    tenant: str | None
    src_id: str
    connections: int
    rate: int
    cost: Yuan
    deleted_at: datetime | None
    standing: Standing
    today: figures.Counts  # of attempts
    waiting: int
    waiting_is_capped: bool
    oldest_waiting_seconds: int | None


def _standing(visit: Visit, row: Row, states: dict[int, Row]) -> Standing:
    running = visit.node.channels.running.get(row["id"])
    if running is None and row["status"] == "active" and row["id"] in states:
        return standing_elsewhere(states[row["id"]])
    return standing(running, visit.node.engine.outlets, row["status"] == "active")


async def _states(visit: Visit) -> dict[int, Row]:
    """Of the channels that other nodes run."""
    rows = await visit.database.fetch(pool.Q.states_elsewhere, node=visit.node.engine.journal.node)
    return {row["channel_id"]: row for row in rows}


async def _row_maker(visit: Visit) -> Callable[[Row], ChannelRow]:
    quality = await figures.channel_quality_today(visit.database)
    queues = {queue.channel_id: queue for queue in await figures.queues(visit.database)}

    states = await _states(visit)

    def make(row: Row) -> ChannelRow:
        queue = queues.get(row["id"]) or figures.Queue(row["id"], row["name"], 0, False, None)
        return shaped(
            ChannelRow,
            row,
            standing=_standing(visit, row, states),
            today=quality[row["id"]].messages if row["id"] in quality else figures.Counts(),
            waiting=queue.waiting,
            waiting_is_capped=queue.is_capped,
            oldest_waiting_seconds=queue.oldest_at and max(clock.now() - queue.oldest_at, 0) // clock.SECOND,
        )

    return make


async def _any_channel(visit: Visit, channel_id: int) -> Row:
    """A deleted one too, since old messages link to it."""
    if row := await visit.database.fetchrow(Q.any_channel, id=channel_id):
        return row
    raise CHANNELS.missing(channel_id)


async def _pause(visit: Visit) -> dict[str, object]:
    return {"paused": await switches.is_normal_paused(visit.database)}


@area.listing(
    "/channels",
    "channels/index.html",
    api="/channels",
    title=say("Channels"),
    permission="view",
    menu=Menu("channels", "radio-tower", 10),
    extras=_pause,
)
async def index(visit: Visit, query: ChannelFilters) -> Select[ChannelRow]:
    make = await _row_maker(visit)
    return Select(Q.list_channels, make, search=query.search.strip(), carrier=query.carrier, status=query.status)


@area.pending(say("Channels that are down"), "channels.index", status="active")
async def channels_down(visit: Visit) -> int:
    outlets = visit.node.engine.outlets
    here = sum(why != "disabled" for channel_id, (why, _) in outlets.down.items() if channel_id in outlets.left_for)
    return here + sum(
        row["hindrance"] not in (None, "throttled", "disabled") for row in (await _states(visit)).values()
    )


class Settings(ChannelInput, kw_only=True):
    password: str = ""  # never shown; when editing, an empty one keeps the present
    blank_msg_src: bool = False  # a form cannot otherwise tell an empty company code from none


def _settings(row: Row) -> Settings:
    options = _defaults(row["kind"]) | row["options"]
    return shaped(Settings, row, password="", options=options, secrets={}, blank_msg_src=row["msg_src"] == "")


def _defaults(kind: str) -> dict[str, Any]:
    fields = structs.fields(KINDS[kind].Options) if kind in KINDS else ()
    return {each.name: None if each.required else each.default for each in fields}


async def save(visit: Visit, entry: ChannelInput, channel_id: int | None = None) -> int:
    channel_id = await channels.save_channel(visit.db, visit.actor, visit.vault, entry, channel_id)
    await channels.check_tenants(visit.db)
    return channel_id


def _input(entry: Settings, password: str) -> ChannelInput:
    return replace(entry, password=password, msg_src="" if entry.blank_msg_src else entry.msg_src)


class Membership(Struct):
    id: int
    name: str
    carrier: str
    priority: int
    weight: int


class ChannelPage(Struct):
    channel: ChannelRow
    settings: Settings
    groups: list[Membership]


@area.page(
    ONE, "channels/show.html", api=ONE, title=say("Channel"), permission="view", under="channels.index", extras=_pause
)
async def show(visit: Visit, channel_id: int) -> ChannelPage:
    row = await _any_channel(visit, channel_id)
    groups = [shaped(Membership, each) for each in await visit.database.fetch(Q.groups_of_channel, id=channel_id)]
    return ChannelPage((await _row_maker(visit))(row), _settings(row), groups)


@area.page(None, None, api=f"{ONE}/connections", title=say("Connections"), permission="view")
async def connections(visit: Visit, channel_id: int) -> Standing:
    return _standing(visit, await _any_channel(visit, channel_id), await _states(visit))


class Totals(Struct):
    channel_id: int
    first_day: date
    attempts: figures.Counts


@area.page(
    f"{ONE}/totals",
    "channels/totals.html",
    api=f"{ONE}/totals",
    title=say("The last 12 months"),
    permission="view",
    part=True,
)
async def totals(visit: Visit, channel_id: int) -> Totals:
    """Apart from the channel's page, which is read every two seconds."""
    await _any_channel(visit, channel_id)
    first_day = figures.today() - timedelta(364)
    found = await figures.breakdown(
        visit.database, "channel", figures.Scope(first_day=first_day, channel_id=channel_id)
    )
    return Totals(channel_id, first_day, found[0].messages if found else figures.Counts())


class LinkEvent(Struct):
    id: int
    at: datetime
    level: str
    event: str
    detail: dict[str, Any]


async def _channel_name(visit: Visit, channel_id: int) -> dict[str, object]:
    row = await _any_channel(visit, channel_id)
    return {"name": row["name"], "kind": row["kind"]}


@area.listing(
    f"{ONE}/link-logs",
    "channels/link_log.html",
    api=f"{ONE}/link-logs",
    title=say("Link log"),
    permission="view",
    under="channels.index",
    extras=_channel_name,
)
async def link_log(visit: Visit, query: Filters, channel_id: int) -> Select[LinkEvent]:
    await _any_channel(visit, channel_id)
    return Select(pool.Q.link_log, lambda row: shaped(LinkEvent, row), channel_id=channel_id)


class FormPage(Struct):
    settings: Settings
    options: dict[str, Any]
    stored_secrets: list[str]  # their names
    tenants: list[str]
    provinces: tuple[str, ...] = PROVINCES
    kinds: tuple[str, ...] = tuple(KINDS)
    media: tuple[str, ...] = MEDIA


async def form_page(visit: Visit, settings: Settings, stored_secrets: Iterable[str] = ()) -> FormPage:
    tenants = [row[0] for row in await visit.database.fetch(Q.tenant_names, chosen=settings.tenant)]
    return FormPage(settings, _defaults(settings.kind) | settings.options, list(stored_secrets), tenants)


@area.page(
    "/channels/new", "channels/form.html", title=say("New channel"), permission="configure", under="channels.index"
)
async def new(visit: Visit) -> FormPage:
    return await form_page(visit, Settings(name=""))


@area.page(
    f"{ONE}/edit", "channels/form.html", title=say("Edit channel"), permission="configure", under="channels.index"
)
async def edit_form(visit: Visit, channel_id: int) -> FormPage:
    row = await CHANNELS.row(visit.database, channel_id)
    return await form_page(visit, _settings(row), CHANNELS.decode(row, visit.vault).secrets)


@area.action("POST", "/channels", title=say("Create channel"), permission="configure", recent_password=True, status=201)
async def create(visit: Visit, entry: Settings) -> Created:
    return Created(await save(visit, _input(entry, entry.password)))


@area.action("PUT", ONE, title=say("Edit channel"), permission="configure", recent_password=True)
async def edit(visit: Visit, entry: Settings, channel_id: int) -> None:
    row = await CHANNELS.for_change(visit.db, channel_id)
    changed = _input(entry, entry.password or visit.vault.open(row["password"]))
    changed.secrets = CHANNELS.decode(row, visit.vault).secrets | changed.secrets
    await save(visit, changed, channel_id)


class ChannelStatus(Struct):
    status: Switch


@area.action(
    "POST", f"{ONE}/status", title=say("Enable or disable a channel"), permission="configure", recent_password=True
)
async def set_status(visit: Visit, entry: ChannelStatus, channel_id: int) -> None:
    await channels.set_status(visit.db, visit.actor, visit.vault, channel_id, entry.status)


class Copy(Struct):
    name: Name | None = None  # the original's, with "copy" after it
    filings: bool = True  # whether what is filed on the original counts as filed on the copy


@area.action("POST", f"{ONE}/copy", title=say("Copy channel"), permission="configure", recent_password=True, status=201)
async def copy(visit: Visit, entry: Copy, channel_id: int) -> Created:
    name = entry.name or visit.translate("{name} copy", name=(await CHANNELS.row(visit.db, channel_id))["name"][:95])
    copy_id = await channels.copy_channel(visit.db, visit.actor, visit.vault, channel_id, name)
    await copy_columns(visit.db, channel_id, copy_id)
    if entry.filings:
        await copy_filings(visit.db, visit.actor, channel_id, copy_id)
    return Created(copy_id)


async def _before_deleting(visit: Visit, channel_id: int) -> Preflight:
    row = await CHANNELS.row(visit.db, channel_id)
    number: dict[str, object] = {say("Access number"): row["src_id"]} if row["src_id"] else {}
    return Preflight(
        facts={say("Channel"): row["name"], say("ID"): channel_id, **number},
        state=_settings(row),
        effects=[say("It cannot be brought back. Messages and logs keep its name, which cannot be used again.")],
        blocked=await channels.reasons_to_keep(visit.db, row),
    )


@area.action(
    "DELETE", ONE, title=say("Delete channel"), permission="configure", recent_password=True, preflight=_before_deleting
)
async def delete(visit: Visit, entry: Reason, channel_id: int) -> None:
    await channels.delete_channel(visit.db, visit.actor, channel_id, entry.reason)


class Pause(Struct):
    paused: bool


@area.action(
    "POST", "/channels/pause", title=say("Pause or resume normal traffic"), permission="configure", recent_password=True
)
async def pause(visit: Visit, entry: Pause) -> None:
    await switches.set_normal_paused(visit.db, visit.actor, entry.paused)


class Sent(Struct):
    message_id: BigId


@area.action("POST", f"{ONE}/test", title=say("Send a test"), permission="operate", status=201)
async def send_test(visit: Visit, entry: testing.TestInput, channel_id: int) -> Sent:
    row = await CHANNELS.row(visit.db, channel_id)
    message = testing.prepare(visit.node.engine, channel_id, entry)
    shown = message.address[:3] + "****" if message.carrier in MEDIA else mask(message.address)
    detail = {"number": shown, "message_id": str(message.id)}
    await audit.record(visit.db, visit.actor, Change("created", "channel test", channel_id, row["name"], detail))
    await testing.send(visit.node.engine, channel_id, message)
    return Sent(BigId(message.id))
