"""Applications' templates."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct, field

from admin_ui.actions import Created, Id, Preflight, Reason
from admin_ui.area import Area
from admin_ui.listing import Filters, Search, Select
from admin_ui.operator.signatures import ContentStatus
from admin_ui.operator.tenants import owner_choices
from admin_ui.routes import Menu
from admin_ui.values import shaped
from admin_ui.visit import Visit
from smsengine.access.inputs import Invalid, Name, require
from smsengine.cmpp.text import billing_units
from smsengine.content import removal, templates
from smsengine.content.signatures import LISTS, SIGNATURES, Verdict
from smsengine.content.templates import TEMPLATES, VARIABLE, TemplateInput
from smsengine.errors import say
from smsengine.risk import words
from smsengine.sending.message import MessageClass
from smsengine.storage.connection import Row

area = Area("templates")


class TemplateFilters(Filters):
    tenant_id: Id | None = None
    application_id: Id | None = None
    signature_id: Id | None = None
    search: Search = ""  # in the name
    text: Search = ""  # in the content
    status: Verdict | None = None


class TemplateRow(Struct):
    id: int
    name: str
    status: Verdict
    content: str
    message_class: MessageClass | None = field(name="class")
    variables: list[str]
    least_units: int  # with every variable empty
    signature_id: int
    signature: str
    signature_status: Verdict
    tenant_id: int
    tenant: str
    application_id: int
    application: str
    changed_at: datetime


def _template_row(row: Row) -> TemplateRow:
    variables = [each[2:-1] for each in VARIABLE.findall(row["content"])]
    return shaped(TemplateRow, row, variables=variables, least_units=billing_units(VARIABLE.sub("", row["content"])))


@area.listing(
    "/templates",
    "templates/list.html",
    api="/enterprise-templates",
    title=say("Templates"),
    permission="view",
    menu=Menu("customers", "file-text", 40),
    extras=owner_choices,
)
async def index(visit: Visit, query: TemplateFilters) -> Select[TemplateRow]:
    return Select(
        LISTS.list_templates,
        _template_row,
        id=None,
        tenant_id=query.tenant_id,
        application_id=query.application_id,
        signature_id=query.signature_id,
        search=query.search.strip(),
        text=query.text.strip(),
        status=query.status,
    )


class Preset(Struct):
    application_id: Id | None = None
    signature_id: Id | None = None


class Editor(Struct):
    template: TemplateRow | None
    signatures: dict[int, str]  # those that it may begin with
    signature_id: int | None


async def _signatures(visit: Visit, application_id: int | None) -> dict[int, str]:
    return dict(await visit.database.fetch(LISTS.signature_choices, application_id=application_id))


@area.page(
    "/templates/new", "templates/form.html", title=say("New template"), permission="configure", under="templates.index"
)
async def new(visit: Visit, query: Preset) -> Editor:
    choices = await _signatures(visit, query.application_id)
    return Editor(None, choices, next(iter(choices)) if len(choices) == 1 else query.signature_id)


@area.page(
    "/templates/<id:template_id>",
    "templates/form.html",
    api="/enterprise-templates/<id:template_id>",
    title=say("Edit template"),
    permission="configure",
    under="templates.index",
)
async def show(visit: Visit, template_id: int) -> Editor:
    unfiltered = dict.fromkeys(LISTS.list_templates.parameters) | {"search": "", "text": ""}
    row = await visit.database.fetchrow(LISTS.list_templates, **unfiltered | {"id": template_id})
    if row is None:
        raise TEMPLATES.missing(template_id)
    return Editor(_template_row(row), await _signatures(visit, row["application_id"]), row["signature_id"])


class TemplateDraft(Struct, kw_only=True):
    signature_id: Id
    name: Name
    content: Annotated[str, Meta(min_length=1, max_length=5000)]
    message_class: MessageClass | None = field(name="class", default=None)


async def _read_draft(visit: Visit, draft: TemplateDraft, status: Verdict) -> tuple[TemplateInput, int]:
    """With the id of the signature's application."""
    signature = await SIGNATURES.for_change(visit.db, draft.signature_id)
    begins = say("must begin with the chosen signature {name}", name=signature["name"])
    require(draft.content.startswith(signature["name"]), "content", begins)
    entry = TemplateInput(name=draft.name, content=draft.content, status=status, message_class=draft.message_class)
    return entry, signature["application_id"]


@area.action(
    "POST",
    "/enterprise-templates",
    title=say("Create template"),
    permission="configure",
    recent_password=True,
    status=201,
)
async def create(visit: Visit, entry: TemplateDraft) -> Created:
    template, application_id = await _read_draft(visit, entry, "approved")
    word_filter = await words.load_filter(visit.db)
    try:
        return Created(*await templates.add_templates(visit.db, visit.actor, word_filter, [template], application_id))
    except Invalid as error:
        raise Invalid(error.key.removeprefix("[0]."), error.cause) from None


@area.action(
    "PUT",
    "/enterprise-templates/<id:template_id>",
    title=say("Edit template"),
    permission="configure",
    recent_password=True,
)
async def edit(visit: Visit, entry: TemplateDraft, template_id: int) -> None:
    row = await TEMPLATES.for_change(visit.db, template_id)
    template, application_id = await _read_draft(visit, entry, row["status"])
    require(application_id == row["application_id"], "signature_id", "belongs to another application")
    word_filter = await words.load_filter(visit.db)
    await templates.change_template(visit.db, visit.actor, word_filter, template, application_id, template_id)


@area.action(
    "POST",
    "/enterprise-templates/<id:template_id>/status",
    title=say("Enable or disable a template"),
    permission="configure",
    recent_password=True,
)
async def set_status(visit: Visit, entry: ContentStatus, template_id: int) -> None:
    await templates.set_status(visit.db, visit.actor, template_id, entry.status)


async def _before_deleting(visit: Visit, template_id: int) -> Preflight:
    row = await TEMPLATES.row(visit.db, template_id)
    return Preflight(
        facts={say("Template"): row["label"], say("ID"): template_id, say("Content"): row["content"]},
        state=shaped(TemplateInput, row),
        effects=[say("Messages no longer match it. History stays, and the audit log keeps its text.")],
        blocked=await removal.reasons_to_keep_template(visit.db, row),
    )


@area.action(
    "DELETE",
    "/enterprise-templates/<id:template_id>",
    title=say("Delete template"),
    permission="configure",
    recent_password=True,
    preflight=_before_deleting,
)
async def delete(visit: Visit, entry: Reason, template_id: int) -> None:
    await removal.delete_template(visit.db, visit.actor, template_id, entry.reason)
