"""A form, and a pair of typed actions, for each kind of channel but CMPP."""

from typing import Any

import msgspec
from msgspec import Struct

from admin_ui.actions import Created
from admin_ui.operator.channels.pages import ONE, FormPage, Settings, area, form_page, save
from admin_ui.visit import Visit
from smsengine.access.inputs import Missing
from smsengine.channels.kinds import KINDS, Kind
from smsengine.errors import say
from smsengine.routing.channels import CHANNELS, ChannelInput

_SHARED = (
    "name", "status", "tenant", "rate", "daily_limit", "window", "cost", "classes", "answer_seconds", "retry_seconds",
    "doubt_seconds", "otp_doubt_seconds", "final_codes", "breaker_sample", "breaker_failure_percent",
    "breaker_rest_seconds",
)  # fmt: skip
_FOR_SMS = ("carrier", "region", "cost_on", "receipt_hours", "breaker_silence_seconds")


@area.page(
    "/channels/new/<kind>", "channels/form.html", title=say("New channel"), permission="configure",
    under="channels.index",
)  # fmt: skip
async def new_of_kind(visit: Visit, kind: str) -> FormPage:
    if kind not in KINDS:
        raise Missing("", "there is no such kind of channel")
    return await form_page(visit, Settings(name="", kind=kind))


def _shape(name: str, kind: Kind) -> type[Struct]:
    fields: list[Any] = [
        (each.name, each.type, msgspec.field(default=each.default, default_factory=each.default_factory))  # type: ignore[call-overload]
        for each in msgspec.structs.fields(ChannelInput)
        if each.name in _SHARED or (each.name in _FOR_SMS and not kind.medium)
    ]
    for key, shape in ("options", kind.Options), ("secrets", kind.Secrets):
        is_needed = any(each.required for each in msgspec.structs.fields(shape))
        fields.append((key, shape) if is_needed else (key, shape, msgspec.field(default_factory=shape)))
    return msgspec.defstruct(f"{name.title()}Channel", fields, kw_only=True)


def _declare(name: str, kind: Kind) -> None:
    def as_input(entry: Any) -> ChannelInput:
        own = {key: msgspec.to_builtins(getattr(entry, key)) for key in ("options", "secrets")}
        return ChannelInput(**msgspec.structs.asdict(entry) | own, kind=name)

    async def create(visit: Visit, entry: Any) -> Created:
        return Created(await save(visit, as_input(entry)))

    async def edit(visit: Visit, entry: Any, channel_id: int) -> None:
        changed = as_input(entry)
        kept = CHANNELS.decode(await CHANNELS.for_change(visit.db, channel_id), visit.vault).secrets
        changed.secrets = kept | changed.secrets  # an empty one is not among them
        await save(visit, changed, channel_id)

    shape = _shape(name, kind)
    for handler in create, edit:
        handler.__name__, handler.__annotations__["entry"] = f"{handler.__name__}_{name}", shape
    rules: dict[str, Any] = {"permission": "configure", "recent_password": True}
    area.action("POST", f"/channels/{name}", title=say("Create channel"), status=201, **rules)(create)
    area.action("PUT", f"{ONE}/{name}", title=say("Edit channel"), **rules)(edit)


for _name, _kind in KINDS.items():
    _declare(_name, _kind)
