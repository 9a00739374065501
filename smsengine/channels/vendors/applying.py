"""The `[vendors]` table of a setup file."""

from msgspec import Struct, field

from smsengine.access.inputs import Name
from smsengine.channels.vendors.mappings import MappingInput, save_mapping
from smsengine.routing.groups import find_channel
from smsengine.setup.applying import Applying, at


class MappingEntry(MappingInput, kw_only=True):
    channel: Name


class VendorsSetup(Struct, kw_only=True):
    templates: list[MappingEntry] = field(default_factory=list)

    async def apply(self, run: Applying) -> None:
        for index, entry in enumerate(self.templates):
            with at(f"templates[{index}]"):
                await save_mapping(run.db, run.actor, entry, await find_channel(run.db, entry.channel, "channel"))
