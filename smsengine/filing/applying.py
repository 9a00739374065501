"""The table `[filing]` of a setup file."""

from msgspec import Struct

from smsengine.setup.applying import Applying


class FilingSetup(Struct, kw_only=True):
    async def apply(self, run: Applying) -> None:
        pass
