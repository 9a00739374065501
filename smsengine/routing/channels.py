"""Channels: our accounts with carriers."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from smsengine.access import audit
from smsengine.access.audit import Actor, Change
from smsengine.access.inputs import (
    Conflict,
    DailyLimit,
    Invalid,
    Name,
    Rate,
    Switch,
    Window,
    checked,
    require,
    require_form,
    require_price,
)
from smsengine.access.records import Table
from smsengine.billing.money import Yuan
from smsengine.errors import say
from smsengine.routing import senders
from smsengine.routing.groups import check_members
from smsengine.routing.provinces import province
from smsengine.sending.message import MessageClass
from smsengine.storage.connection import Connection, Db, Row
from smsengine.storage.queries import load_queries
from smsengine.storage.secrets import Vault

Q = load_queries(__file__)
Seconds = Annotated[float, Meta(gt=0, le=86400)]


class ChannelInput(Struct, kw_only=True):
    name: Name
    status: Switch = "active"
    carrier: Literal["mobile", "unicom", "telecom", "all"] = "all"
    region: Name = "national"

    host: str
    port: Annotated[int, Meta(ge=1, le=65535)] = 7890
    version: Literal["2.0", "2.1", "3.0"] = "2.0"
    account: str
    password: str
    pad_account: bool = True
    connections: Annotated[int, Meta(ge=1, le=64)] = 1
    window: Window = 16
    heartbeat_seconds: Seconds = 30
    heartbeat_misses: Annotated[int, Meta(ge=1, le=100)] = 3
    connect_seconds: Seconds = 30
    reconnect_seconds: Annotated[list[Seconds], Meta(min_length=1, max_length=20)] = field(
        default_factory=lambda: [5, 15, 30, 60, 120, 300]
    )

    src_id: str
    msg_src: str | None = None  # None for the account
    service_id: str = "SMS"
    fee_type: str = "01"
    fee_code: str = "000000"
    encoding: Literal["ucs2", "gbk"] = "ucs2"
    carrier_signs: Literal["no", "start", "end"] = "no"

    rate: Rate = 100
    daily_limit: DailyLimit | None = None
    cost: Yuan = field(default_factory=Yuan)
    cost_on: Literal["acceptance", "delivery"] = "acceptance"
    classes: Annotated[list[MessageClass], Meta(min_length=1, max_length=3)] = field(
        default_factory=lambda: ["marketing", "notice", "otp"]
    )
    needs_filing: bool = True

    answer_seconds: Seconds = 10
    doubt_seconds: Seconds = 60
    otp_doubt_seconds: Seconds = 10
    receipt_hours: Annotated[float, Meta(gt=0, le=168)] = 72
    one_receipt: bool = False
    unknown_is_final: bool = False
    final_codes: Annotated[list[str | int], Meta(max_length=1000)] = field(default_factory=list)

    breaker_sample: Annotated[int, Meta(ge=1, le=1_000_000)] = 50
    breaker_failure_percent: Annotated[int, Meta(ge=1, le=100)] = 50
    breaker_silence_seconds: Annotated[float, Meta(ge=0, le=86400)] = 300
    breaker_rest_seconds: Seconds = 30


CHANNELS = Table("channels", "channel", ChannelInput, Q.read_channels, sealed={"password"})


async def save_channel(
    db: Connection, actor: Actor, vault: Vault, entry: ChannelInput, channel_id: int | None = None
) -> int:
    entry = _validated(entry)
    row = await CHANNELS.for_change(db, channel_id)
    if await db.fetchval(Q.is_deleted_channel, name=entry.name):
        raise Invalid("name", "a deleted channel had this name, and its records keep it; choose another")
    saved = await CHANNELS.save(db, actor, vault, entry, row, entry.name)
    if row and ("carrier" in saved.changed or "region" in saved.changed):
        await check_members(db, "carrier", "region")
    if row and "src_id" in saved.changed:
        await senders.check_lengths(db, "src_id")
    return saved.id


async def set_status(db: Connection, actor: Actor, vault: Vault, channel_id: int, status: Switch) -> None:
    stored = CHANNELS.decode(await CHANNELS.for_change(db, channel_id), vault)
    await save_channel(db, actor, vault, replace(stored, status=status), channel_id)


async def copy_channel(db: Connection, actor: Actor, vault: Vault, channel_id: int, name: str) -> int:
    """The copy is disabled, so that it takes none of the account's connections. Filings are the original's alone."""
    stored = CHANNELS.decode(await CHANNELS.for_change(db, channel_id), vault)
    return await save_channel(db, actor, vault, replace(stored, name=name, status="disabled"))


async def reasons_to_keep(db: Db, row: Row) -> list[str]:
    groups, has_messages, filings = await db.fetchrow(Q.channel_in_use, id=row["id"])
    reasons = [
        (row["status"] == "active", say("It is enabled. Disable it first.")),
        (groups, say("It is in these groups: {names}. Take it out of them first.", names=groups)),
        (has_messages, say("Messages still wait on it, or for its receipts.")),
        (filings, say("Filings on it that are not finished: {count}.", count=filings)),
    ]
    return [reason for holds, reason in reasons if holds]


async def delete_channel(db: Connection, actor: Actor, channel_id: int, reason: str) -> None:
    """It leaves every list and choice. Its row stays, since messages, receipts and logs name it."""
    row = await CHANNELS.for_change(db, channel_id)
    if reasons := await reasons_to_keep(db, row):
        raise Conflict("", reasons[0])
    await db.execute(Q.delete_channel, id=channel_id)
    await audit.record(db, actor, Change("removed", "channel", channel_id, row["name"], {"reason": reason}))


def _validated(entry: ChannelInput) -> ChannelInput:
    entry = checked(entry, ChannelInput)
    host = r"(?=.{1,253}$)([A-Za-z0-9_-]{1,63}\.)*[A-Za-z0-9_-]{1,63}\.?|([0-9A-Fa-f]{0,4}:){2,7}[0-9A-Fa-f.]{0,15}"
    require_form(entry.host, host, "host", "a host name or an IP address, without a port")
    require_form(entry.account, "[!-~]{1,6}", "account", "1 to 6 ASCII characters")
    require_form(entry.password, "[ -~]{1,64}", "password", "1 to 64 ASCII characters")
    require_form(entry.src_id, "[0-9]{1,21}", "src_id", "1 to 21 digits")
    require_form(entry.msg_src, "[!-~]{0,6}", "msg_src", "up to 6 ASCII characters")
    require_form(entry.service_id, "[ -~]{1,10}", "service_id", "1 to 10 ASCII characters")
    require_form(entry.fee_type, "[0-9]{2}", "fee_type", "2 digits")
    require_form(entry.fee_code, "[0-9]{0,6}", "fee_code", "up to 6 digits")
    require_price(entry.cost, "cost")
    for code in entry.final_codes:
        require_form(str(code), "[ -~]{1,20}", "final_codes", "codes of 1 to 20 ASCII characters")
    region = "national" if entry.region.lower() in ("national", "全国") else province(entry.region)
    unknown = say('{region!r} is neither "national" nor a province, such as "山东" or "Shandong"', region=entry.region)
    require(region, "region", unknown)
    entry.region = str(region)
    entry.classes = sorted(set(entry.classes))
    entry.final_codes = [*sorted({str(code) for code in entry.final_codes})]
    return entry
