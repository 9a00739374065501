"""The published templates and the settings, in the snapshot."""

from collections.abc import Mapping
from typing import NamedTuple, Self

import msgspec
import trio

from smsengine.notifications.settings import SETTINGS, SettingsInput
from smsengine.notifications.templates import Q, TemplateInput
from smsengine.routing.numberlists import slices
from smsengine.sending.snapshot import Piece
from smsengine.storage.connection import Db
from smsengine.storage.secrets import Vault

_USUAL = SettingsInput()


class Published(NamedTuple):
    id: int
    template: TemplateInput


class Catalogue(Piece):
    PARTS = ("notifications",)

    def __init__(self, templates: dict[int, dict[str, Published]], settings: dict[int, SettingsInput]) -> None:
        self._templates, self._settings = templates, settings

    @classmethod
    async def load(cls, db: Db, vault: Vault, old: Self | None, changed: Mapping[str, list[int]]) -> Self:
        templates = dict(old._templates) if old else {}
        for some in slices(changed.get("notifications", ()), 20):
            templates.update((application_id, {}) for application_id in some)
            for template_id, application_id, live in await db.fetch(Q.published, application_ids=some):
                templates[application_id][live["name"]] = Published(template_id, msgspec.convert(live, TemplateInput))
            await trio.lowlevel.checkpoint()
        return cls(templates, {row["application_id"]: SETTINGS.decode(row, None) for row in await SETTINGS.rows(db)})

    def find(self, application_id: int, name: str) -> Published | None:
        return self._templates.get(application_id, {}).get(name)

    def settings(self, application_id: int) -> SettingsInput:
        return self._settings.get(application_id, _USUAL)
