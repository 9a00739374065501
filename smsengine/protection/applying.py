"""The table `[protection]` of a setup file."""

from msgspec import Struct

from smsengine.setup.applying import Applying


class ProtectionSetup(Struct, kw_only=True):
    async def apply(self, run: Applying) -> None:
        pass
