"""The table `[retention]` of a setup file."""

from msgspec import Struct, structs

from smsengine.access.audit import quote
from smsengine.retention import settings
from smsengine.retention.settings import Days, Months, Settings
from smsengine.setup.applying import Applying


class RetentionSetup(Struct, kw_only=True):
    keep_months: Months | None = None
    purge_automatically: bool | None = None
    audit_days: Days | None = None
    system_log_days: Days | None = None

    async def apply(self, run: Applying) -> None:
        """A key that says what it said before never undoes a change made elsewhere, which may be keeping data."""
        says = {key: value for key, value in structs.asdict(self).items() if value is not None}
        said, values = run.merger.recall("retention", 0) or {}, structs.asdict(await settings.read(run.db))
        for key, value in says.items():
            if value != said.get(key):
                values[key] = value
            elif value != values[key]:
                run.merger.keep("retention", "", f"{key} was set to {quote(values[key])} elsewhere")
        await settings.save(run.db, run.actor, Settings(**values))
        run.merger.remember("retention", 0, says)
