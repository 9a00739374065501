"""Applies a setup file through the features' services, in one transaction."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from smsengine.access import audit, users
from smsengine.access.audit import quote
from smsengine.access.inputs import Invalid, blaming, require
from smsengine.access.records import Table, lock_configuration
from smsengine.billing.accounts import OPENING_NOTE, CreditInput, RechargeInput, recharge, set_credit, set_low_balance
from smsengine.billing.money import Yuan
from smsengine.config import WebhooksConfig
from smsengine.content.signatures import SIGNATURES, save_signature
from smsengine.content.templates import TEMPLATES, TemplateInput, add_templates, change_template
from smsengine.errors import UserError
from smsengine.filing.statuses import FilingInput, save_filings
from smsengine.risk import blocklists, words
from smsengine.routing import numbering, numberlists, switches
from smsengine.routing.channels import CHANNELS, check_tenants, save_channel
from smsengine.routing.groups import GROUPS, save_group
from smsengine.setup import file
from smsengine.setup.applying import Applying, at, each
from smsengine.storage.connection import Connection, Row
from smsengine.storage.database import Database
from smsengine.storage.queries import load_queries
from smsengine.storage.secrets import Vault
from smsengine.tenants.applications import APPLICATIONS, require_opt_out_lines, save_application
from smsengine.tenants.http import CREDENTIALS, HTTP_SETTINGS, CredentialInput, save_credential, save_http
from smsengine.tenants.tenants import TENANTS, save_tenant

Q = load_queries(__file__)
_OWNERS: dict[Table[Any], str | None] = {
    CHANNELS: None,
    GROUPS: None,
    TENANTS: None,
    users.USERS: None,
    APPLICATIONS: "tenant_id",
    SIGNATURES: "application_id",
    TEMPLATES: "application_id",
    HTTP_SETTINGS: "application_id",
    CREDENTIALS: "application_id",
}


class _DryRun(Exception):
    """Rolls the transaction back."""


async def apply_file(
    path: Path | str, database: Database, vault: Vault, dry_run: bool = False, webhooks: WebhooksConfig | None = None
) -> list[str]:
    """Returns a line for each change, then one beginning "kept" for each change by someone else that stands."""
    setup = file.read(path)
    try:
        async with database.transaction() as db:
            run = _Run(db, vault, webhooks or WebhooksConfig())
            async with audit.gathered(db, run.actor):
                lines = await run.apply(setup)
            if dry_run:
                raise _DryRun
    except _DryRun:
        pass
    except Invalid as error:
        raise UserError(f"{path}: {error}") from None
    return lines


class _Run(Applying):
    def __init__(self, db: Connection, vault: Vault, webhooks: WebhooksConfig) -> None:
        super().__init__(db, vault, webhooks)
        self.rows: dict[tuple[Table[Any], int | None, str | None], Row] = {}  # by table, owner and name
        self.filings: dict[int, dict[str, str]] = defaultdict(dict)  # each signature's status by channel
        self.application_ids: dict[tuple[str, str], int] = {}  # by its tenant's name and its own
        self.reclassed: set[int] = set()  # applications
        self.credits: dict[int, Yuan] = {}
        self.low_balances: dict[int, Yuan] = {}
        self.removed: dict[tuple[str, int | None, str], tuple[str, str]] = {}  # by kind, owner and name

    async def apply(self, setup: file.Setup) -> list[str]:
        db, actor, vault, save = self.db, self.actor, self.vault, self.merger.save
        await self._read_present()
        await db.execute(Q.plan_for_growth)
        await self._platform(setup)
        self.words = await words.load_filter(db)
        for key, channel in each("channels", setup.channels):
            with at(key):
                row = self._row(CHANNELS, channel.name)
                await save(CHANNELS, row, channel, lambda e, i: save_channel(db, actor, vault, e, i))
        for key, group in each("groups", setup.groups):
            with at(key):
                await save(GROUPS, self._row(GROUPS, group.name), group, lambda e, i: save_group(db, actor, e, i))
        for key, tenant in each("tenants", setup.tenants):
            with at(key):
                await self._tenant(tenant)
        await check_tenants(db)
        # Admins first, so that one file can appoint a new admin and retire the last one.
        for key, user in sorted(each("users", setup.users), key=lambda one: not _is_admin(one[1])):
            with at(key):
                await self._user(user)
        for key in file.FEATURES:
            if (table := getattr(setup, key)) is not None:
                with at(key):
                    await table.apply(self)
            if key == "protection":  # which says how a marketing template must end
                await self._all_templates(setup)
        await self.merger.store()
        # The journal waits for an account that we hold, and locks them in this order: so these come last.
        for tenant_id, credit in await db.fetch(Q.read_credits):
            if self.credits.get(tenant_id) == credit:
                del self.credits[tenant_id]
        for tenant_id in sorted(self.credits | self.low_balances):
            if tenant_id in self.credits:
                await set_credit(db, actor, CreditInput(credit=self.credits[tenant_id]), tenant_id)
            if tenant_id in self.low_balances:
                await set_low_balance(db, actor, self.low_balances[tenant_id], tenant_id)
        return [*map(str, actor.changes), *self.merger.kept]

    async def _read_present(self) -> None:
        await lock_configuration(self.db)
        await self.merger.load()
        for table, owner in _OWNERS.items():
            for row in await table.rows(self.db):
                self.rows[table, row[owner] if owner else None, row.get("name")] = row
        for signature_id, channel, status in await self.db.fetch(Q.read_filings):
            self.filings[signature_id][channel] = status
        for kind, owner_id, name, label, fate in await self.db.fetch(Q.read_removed):
            self.removed[kind, owner_id, name] = label, fate

    def _stays_removed(self, table: Table[Any], name: str, owner: int | None = None) -> bool:
        """Report what someone deleted or archived and nobody has made again. A file never brings it back."""
        if self._row(table, name, owner) or (table.kind, owner, name) not in self.removed:
            return False
        label, fate = self.removed[table.kind, owner, name]
        self.merger.keep(table.kind, label, f"it was {fate} elsewhere, and stays so")
        return True

    def _row(self, table: Table[Any], name: str | None, owner: int | None = None) -> Row:
        return self.rows.get((table, owner, name))

    async def _platform(self, setup: file.Setup) -> None:
        db, actor = self.db, self.actor
        await self._words(setup.sensitive_words)
        await self._block(setup.blocked_numbers, None)
        with at("prefixes"):
            for prefix, carrier in setup.prefixes.items():
                await numbering.set_prefix(db, actor, prefix, carrier)
        ported = {numberlists.number(one, "ported_numbers"): to for one, to in setup.ported_numbers.items()}
        await numbering.add_ported(db, actor, ported)

        if setup.normal_paused is None:
            return
        if setup.normal_paused != self.merger.recall("normal_paused", 0):
            await switches.set_normal_paused(db, actor, setup.normal_paused)
        elif (paused := await switches.is_normal_paused(db)) != setup.normal_paused:
            self.merger.keep("platform", "", f"normal_paused was set to {quote(paused)} elsewhere")
        self.merger.remember("normal_paused", 0, setup.normal_paused)

    async def _words(self, written: list[str | file.WordEntry]) -> None:
        grades: dict[str, words.Grade] = {}
        for place, one in enumerate(written):
            entry, key = file.WordEntry(word=one) if isinstance(one, str) else one, f"sensitive_words[{place}]"
            grade = words.Grade(category=entry.category, level=entry.level)
            earlier = grades.setdefault(words.word(entry.word, key), grade)
            require(earlier == grade, key, "is listed earlier with another category or level")
        by_grade: dict[words.Grade, list[str]] = {}
        for word, grade in grades.items():
            by_grade.setdefault(grade, []).append(word)
        with at("sensitive_words"):
            for grade, listed in by_grade.items():
                await words.add_words(self.db, self.actor, listed, grade, enable=False)

    async def _block(self, written: list[str | int], application_id: int | None) -> None:
        if written:
            numbers = [numberlists.number(str(one), f"blocked_numbers[{i}]") for i, one in enumerate(written)]
            await blocklists.block(self.db, self.actor, numbers, application_id, enable=False)

    async def _tenant(self, entry: file.TenantEntry) -> None:
        if self._stays_removed(TENANTS, entry.name):
            return
        db, actor, row = self.db, self.actor, self._row(TENANTS, entry.name)
        require(entry.opening_balance >= 0, "opening_balance", "cannot be negative")
        tenant_id = await self.merger.save(TENANTS, row, entry, lambda e, i: save_tenant(db, actor, e, i))
        if row is None:
            self.merger.remember("opening_balance", tenant_id, str(entry.opening_balance))
            if entry.opening_balance:
                await recharge(db, actor, RechargeInput(amount=entry.opening_balance, note=OPENING_NOTE), tenant_id)
        elif entry.opening_balance and str(entry.opening_balance) != self.merger.recall("opening_balance", tenant_id):
            self.merger.keep("tenant", entry.name, "opening_balance is credited only when a tenant is created")
        if entry.credit is not None:
            self.credits[tenant_id] = entry.credit
        if entry.low_balance is not None:
            self.low_balances[tenant_id] = entry.low_balance
        for key, application in each("applications", entry.applications):
            with at(key):
                await self._application(application, entry.name, tenant_id)

    async def _application(self, entry: file.ApplicationEntry, tenant: str, tenant_id: int) -> None:
        if self._stays_removed(APPLICATIONS, entry.name, tenant_id):
            return
        row = self._row(APPLICATIONS, entry.name, tenant_id)
        application_id = await self.merger.save(
            APPLICATIONS,
            row,
            entry,
            lambda e, i: save_application(self.db, self.actor, self.vault, e, tenant_id, i, judge_templates=False),
        )
        if row and row["message_class"] != entry.message_class:
            self.reclassed.add(application_id)
        for key, signature in each("signatures", entry.signatures):
            with at(key):
                await self._signature(signature, application_id)
        self.application_ids[tenant, entry.name] = application_id
        await self._block(entry.blocked_numbers, application_id)
        if entry.http:
            with at("http"):
                await self._http(entry.http, application_id)

    async def _signature(self, entry: file.SignatureEntry, application_id: int) -> None:
        if self._stays_removed(SIGNATURES, entry.name, application_id):
            return
        row = self._row(SIGNATURES, entry.name, application_id)
        signature_id = await self.merger.save(
            SIGNATURES, row, entry, lambda e, i: save_signature(self.db, self.actor, e, application_id, i)
        )
        said, present = self.merger.recall("filed_on", signature_id), self.filings[signature_id]
        filings = []
        for channel in dict.fromkeys(entry.filed_on):
            status = present.get(channel, "removed")
            if status == "approved":
                continue
            if status == "rejected" if said is None else channel in said:
                self.merger.keep(
                    "filing", f"{row['label']} on {channel}", f"status was set to {quote(status)} elsewhere"
                )
                continue
            filings.append(FilingInput(channel=channel))
        if filings:
            with blaming("filed_on"):
                await save_filings(self.db, self.actor, filings, signature_id)
        for channel in said or ():
            if channel not in entry.filed_on and present.get(channel) == "approved":
                self.merger.keep("filing", f"{row['label']} on {channel}", "no longer listed, but nothing is deleted")
        self.merger.remember("filed_on", signature_id, entry.filed_on)

    async def _all_templates(self, setup: file.Setup) -> None:
        for tenant_key, tenant in each("tenants", setup.tenants):
            for key, application in each(f"{tenant_key}.applications", tenant.applications):
                if application_id := self.application_ids.get((tenant.name, application.name)):
                    with at(key):
                        await self._templates(application.templates, application_id)
                        if application_id in self.reclassed:
                            await require_opt_out_lines(self.db, application_id)

    async def _templates(self, entries: list[TemplateInput], application_id: int) -> None:
        db, actor = self.db, self.actor
        new = {}
        for key, entry in each("templates", entries):
            if row := self._row(TEMPLATES, entry.name, application_id):
                with at(key):
                    await self.merger.save(
                        TEMPLATES, row, entry, lambda e, i: change_template(db, actor, self.words, e, application_id, i)
                    )
            elif not self._stays_removed(TEMPLATES, entry.name, application_id):
                new[key] = entry
        if not new:
            return
        try:
            ids = await add_templates(db, actor, self.words, list(new.values()), application_id)
        except Invalid as error:
            index, _, key = error.key[1:].partition("]")
            raise Invalid(list(new)[int(index)] + key, error.cause) from None
        for template_id, entry in zip(ids, new.values(), strict=True):
            self.merger.remember_entry(TEMPLATES, template_id, entry)

    async def _http(self, entry: file.HttpEntry, application_id: int) -> None:
        db, actor, vault, save = self.db, self.actor, self.vault, self.merger.save
        row = self._row(HTTP_SETTINGS, None, application_id)
        await save(
            HTTP_SETTINGS,
            row,
            entry,
            lambda e, i: save_http(db, actor, vault, e, application_id, i, allowed=self.allowed),
        )
        for name, prefix, key, secret in (
            ("setup", "", entry.key, entry.secret),
            ("setup-test", "test_", entry.test_key, entry.test_secret),
        ):
            if key is None and secret is None:
                continue
            if key is None or secret is None:
                raise Invalid(prefix + ("key" if key is None else "secret"), "is missing; key and secret go together")
            credential = CredentialInput(name=name, key=key, secret=secret, test=bool(prefix))
            row = self._row(CREDENTIALS, name, application_id)
            await save(
                CREDENTIALS, row, credential, lambda e, i: save_credential(db, actor, vault, e, application_id, i)
            )

    async def _user(self, entry: file.UserEntry) -> None:
        async def service(user: users.UserInput, user_id: int | None) -> int:
            if user_id is not None:
                return await users.change_user(self.db, self.actor, user, user_id)
            require(entry.password is not None, "password", "a new user needs one")
            return await users.create_user(self.db, self.actor, user, entry.password or "")

        row = self._row(users.USERS, entry.name)
        user_id = await self.merger.save(users.USERS, row, entry, service)
        if row and entry.password is not None and not await users.has_password(self.db, user_id, entry.password):
            self.merger.keep("user", entry.name, "password differs from the file's, which is only for a new user")


def _is_admin(user: users.UserInput) -> bool:
    return user.role.endswith("_admin") and user.status == "active"
