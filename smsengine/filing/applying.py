"""The table `[filing]` of a setup file."""

from msgspec import Struct
from msgspec.structs import replace

from smsengine.access.inputs import Name, blaming, plain, require
from smsengine.errors import say
from smsengine.filing import fields, links, statuses
from smsengine.filing.fields import FIELDS, Columns, FieldInput, Remark, Subject
from smsengine.filing.materials import Given
from smsengine.filing.statuses import FilingInput, Q
from smsengine.routing.groups import find_channel
from smsengine.setup.applying import Applying, at, each


class ChannelEntry(Struct, kw_only=True):
    name: Name
    signature_columns: Columns | None = None  # left out, they stay as they are
    link_columns: Columns | None = None


class LinkEntry(Struct, kw_only=True):
    tenant: Name
    application: Name
    signature: Name
    name: Name
    url: str
    note: Remark = ""
    material: dict[str, str] = {}
    filed_on: list[Name] = []


class FilingSetup(Struct, kw_only=True):
    fields: list[FieldInput] = []
    channels: list[ChannelEntry] = []
    links: list[LinkEntry] = []

    async def apply(self, run: Applying) -> None:
        present = {row["code"]: row for row in await FIELDS.rows(run.db)}
        for key, field in each("fields", self.fields):
            with at(key):
                await run.merger.save(
                    FIELDS,
                    present.get(field.code),
                    replace(field, common=sorted(set(field.common), reverse=True)),
                    lambda entry, field_id: fields.save_field(run.db, run.actor, entry, field_id),
                )
        for key, channel in each("channels", self.channels):
            with at(key):
                await _columns(run, channel.name, "signature", channel.signature_columns)
                await _columns(run, channel.name, "link", channel.link_columns)
        for place, link in enumerate(self.links):
            with at(f"links[{place}]"):
                await _link(run, link)


async def _columns(run: Applying, channel: str, kind: Subject, given: Columns | None) -> None:
    channel_id, key = await find_channel(run.db, channel, "name"), f"{kind}_columns"
    if given is None:
        return
    columns = await fields.completed(run.db, kind, given, key)
    if run.merger.recall(key, channel_id) != plain(columns):
        await fields.save_columns(run.db, run.actor, channel_id, kind, columns)
    elif await fields.columns_of(run.db, channel_id, kind) != columns:
        run.merger.keep("channel", channel, f"{key} were changed elsewhere")
    run.merger.remember(key, channel_id, plain(columns))


async def _link(run: Applying, entry: LinkEntry) -> None:
    """The file speaks when it has changed. Otherwise what a tenant, an operator or a carrier has done stands."""
    db, owner = run.db, {"tenant": entry.tenant, "application": entry.application, "name": entry.signature}
    label = "/".join([*owner.values(), entry.url])
    signature_id = await db.fetchval(Q.find_signature, **owner)
    require(signature_id, "signature", say("there is no signature {name}", name="/".join(owner.values())))
    link_id, said = None, None
    for row in await db.fetch(Q.links_ever, signature_id=signature_id):
        last = run.merger.recall("link", row["id"])
        if entry.url in (row["url"], last and last["url"]):
            if row["is_deleted"]:
                run.merger.keep("link", label, "it was deleted elsewhere, and stays so")
                return
            link_id, said = row["id"], last
            break
    says = plain(entry)
    if link_id is None or {**says, "filed_on": []} != {**(said or {}), "filed_on": []}:
        material = [Given(code, text) for code, text in entry.material.items()]
        link = links.LinkInput(name=entry.name, url=entry.url, note=entry.note, material=material)
        link_id = await links.save_link(db, run.actor, link, signature_id, link_id, whole=False)
        said = said and {**said, "filed_on": []}
    for channel in entry.filed_on:
        if channel not in (said["filed_on"] if said else ()):
            with blaming("filed_on"):
                await statuses.save_filing(db, run.actor, FilingInput(channel=channel), link_id)
    run.merger.remember("link", link_id, says)
