"""The table `[notifications]` of a setup file."""

from functools import partial

from msgspec import Struct, field

from smsengine.access.inputs import Name
from smsengine.notifications.settings import SETTINGS, SettingsInput, save_settings, settings_row
from smsengine.notifications.templates import TEMPLATES, Q, TemplateInput, move_template, save_template
from smsengine.protection.applying import named_scope
from smsengine.setup.applying import Applying, at, each_once


class SettingsEntry(SettingsInput, kw_only=True):
    tenant: Name
    application: Name


class TemplateEntry(TemplateInput, kw_only=True):
    tenant: Name
    application: Name


class NotificationsSetup(Struct, kw_only=True):
    settings: list[SettingsEntry] = field(default_factory=list)
    templates: list[TemplateEntry] = field(default_factory=list)

    async def apply(self, run: Applying) -> None:
        db = run.db
        for key, settings in each_once("settings", self.settings, "tenant", "application"):
            with at(key):
                owner = await _application(run, settings)
                await run.merger.save(SETTINGS, await settings_row(db, owner), settings, partial(_set, run, owner))
        for key, entry in each_once("templates", self.templates, "name", "tenant", "application"):
            with at(key):
                owner = await _application(run, entry)
                template_id = await db.fetchval(Q.template_id, application_id=owner, name=entry.name)
                row = template_id and await TEMPLATES.row(db, template_id)
                if row and row["live"] is None and run.merger.recall(TEMPLATES.name, template_id):
                    run.merger.keep(TEMPLATES.kind, row["label"], "it was retired elsewhere, and stays so")
                else:
                    await run.merger.save(TEMPLATES, row, entry, partial(_publish, run, owner))


async def _application(run: Applying, entry: SettingsEntry | TemplateEntry) -> int:
    application_id = (await named_scope(run, entry.tenant, entry.application)).application_id
    assert application_id
    return application_id


async def _set(run: Applying, application_id: int, entry: SettingsInput, _: int | None) -> int:
    return await save_settings(run.db, run.actor, entry, application_id)


async def _publish(run: Applying, application_id: int, entry: TemplateInput, template_id: int | None) -> int:
    template_id = await save_template(run.db, run.actor, entry, application_id, template_id)
    if (await TEMPLATES.row(run.db, template_id))["status"] != "published":
        await move_template(run.db, run.actor, template_id, "published")
    return template_id
