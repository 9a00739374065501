"""The message centre, and what only an operator does there: revealing, reviewing, and each application's settings."""

from typing import Annotated

from msgspec import Meta, Struct

from admin_ui.framework.actions import Id, Preflight
from admin_ui.framework.area import Area
from admin_ui.framework.listing import Given, Select
from admin_ui.framework.routes import Handler, Menu
from admin_ui.framework.visit import Visit
from admin_ui.operator.customers.reviews.shared import ReviewRow, review_row
from admin_ui.shared.centre import figures, notifications, recipients, shared, templates
from admin_ui.shared.centre.recipients import Added, NewRecipient
from admin_ui.shared.centre.shared import MEDIA_NAMES, Owned, Side
from admin_ui.shared.centre.templates import NotificationTemplate
from smsengine.access import audit
from smsengine.access.audit import Change
from smsengine.errors import say
from smsengine.messages.wording import readable
from smsengine.notifications import publishing, settings
from smsengine.notifications.catalogue import Catalogue
from smsengine.notifications.settings import SETTINGS, SettingsInput
from smsengine.reviews import records
from smsengine.tenants.applications import APPLICATIONS
from smsengine.tenants.tenants import TENANTS

area = Area("notifications")
_SIDE = Side(
    area, read="view", export="view", replay="operate", read_templates="view", change_templates="configure",
    change_people="configure",
)  # fmt: skip


class TenantsRecipient(NewRecipient, kw_only=True):
    tenant_id: Id


async def add_recipient(visit: Visit, entry: TenantsRecipient) -> Added:
    await TENANTS.row(visit.db, entry.tenant_id)
    return await recipients.add(visit, entry, entry.tenant_id)


notifications.declare(_SIDE)
templates.declare(_SIDE)
recipients.declare(_SIDE, add_recipient)
figures.declare(_SIDE)


# Revealing


class Uncovered(Struct):
    label: str
    address: str
    content: str = ""


class InFull(Struct):
    items: list[Uncovered]


_REVEALED = "notifications/revealed.html"


@area.action(
    "POST", "/notifications/<big:notification_id>/reveal", title=say("Show in full"), permission="reveal",
    result=_REVEALED,
)  # fmt: skip
async def reveal(visit: Visit, notification_id: int) -> InFull:
    own = (await notifications.traced(visit.db, notification_id)).notification
    await audit.record(visit.db, visit.actor, Change("revealed", "notification", None, f"#{own.id}", {}))
    ways = [Uncovered(MEDIA_NAMES[way.medium], way.address, readable(way.medium, way.content)) for way in own.ways]
    return InFull([Uncovered(say("Recipient"), own.recipient), *ways])


@area.action("POST", f"{recipients.ONE}/reveal", title=say("Show in full"), permission="reveal", result=_REVEALED)
async def reveal_recipient(visit: Visit, recipient_id: int) -> InFull:
    row = await recipients.listed(visit.db, recipient_id)
    await audit.record(
        visit.db, visit.actor, Change("revealed", "recipient", None, f"{row['tenant']} #{row['id']}", {})
    )
    found = [(say("Recipient ID"), row["key"]), (say("Mobile"), row["mobile"]), (MEDIA_NAMES["email"], row["email"])]
    found += [(MEDIA_NAMES["wecom"], row["wecom"]), (MEDIA_NAMES["webhook"], row["webhook_url"])]
    found += [(MEDIA_NAMES["push"], token) for token in row["push_tokens"]]
    return InFull([Uncovered(label, address) for label, address in found if address])


# Reviewing

_REVIEW = "/notification-reviews/<big:review_id>"


@area.listing(
    "/notification-reviews",
    "notifications/reviews.html",
    api="/notification-reviews",
    title=say("Notification template review"),
    permission="review",
    menu=Menu("review", "bell-dot", 4),
    extras=shared.choices,
)
async def review(visit: Visit, query: Owned) -> Select[ReviewRow]:
    return Select(
        records.Q.list_reviews, review_row, id=None, kind="notification", status="pending", search="",
        tenant_id=query.tenant_id, application_id=query.application_id, oldest_first=True,
    )  # fmt: skip


@area.pending(say("Notification template review"), "notifications.review")
async def waiting(visit: Visit) -> int:
    return int(await visit.database.fetchval(records.Q.count_pending, kind="notification"))


class Examination(Struct):
    review: ReviewRow
    closed: str | None
    faults: list[str]  # these stand in the way of an approval
    cautions: list[str]
    material: NotificationTemplate | None  # only while it waits, since it may change afterwards


@area.page(
    _REVIEW, "notifications/review.html", api=_REVIEW, title=say("Review"), permission="review",
    under="notifications.review", extras=shared.media_names,
)  # fmt: skip
async def examine(visit: Visit, review_id: int) -> Examination:
    case = await publishing.examine(visit.database, review_id)
    material = None if case.closed else await templates.template(visit, case.review["subject_id"])
    faults, cautions = ([visit.translate(each) for each in lines] for lines in (case.faults, case.cautions))
    return Examination(
        review_row(case.review), case.closed and visit.translate(case.closed), faults, cautions, material
    )


def _before_deciding(*, approving: bool) -> Handler:
    async def look(visit: Visit, review_id: int) -> Preflight:
        case = await publishing.examine(visit.db, review_id)
        row, blocked = case.review, case.obstacles(approving=approving)
        rejected = say("The tenant sees your reason, and can change it and submit it again.")
        return Preflight(
            facts={
                say("Tenant"): row["tenant"],
                say("Application"): row["application"],
                say("Template"): row["subject"],
            },
            state=(row["status"], blocked),
            effects=[*case.cautions, say("The tenant can then publish it.")] if approving else [rejected],
            blocked=blocked,
        )

    return look


class TemplateApproval(Struct):
    note: records.Note = ""


class TemplateRejection(Struct):
    reason: Annotated[str, Meta(min_length=1, max_length=500)]


@area.action(
    "POST", f"{_REVIEW}/approve", title=say("Approve"), permission="review", preflight=_before_deciding(approving=True)
)
async def approve(visit: Visit, entry: TemplateApproval, review_id: int) -> None:
    await publishing.decide(visit.db, visit.actor, review_id, approved=True, note=entry.note)


@area.action(
    "POST", f"{_REVIEW}/reject", title=say("Reject"), permission="review", preflight=_before_deciding(approving=False)
)
async def reject(visit: Visit, entry: TemplateRejection, review_id: int) -> None:
    await publishing.decide(visit.db, visit.actor, review_id, approved=False, note=entry.reason)


# Settings

_SETTINGS = "/notification-settings/<id:application_id>"


class ApplicationSettings(Struct):
    application_id: int
    application: str
    settings: SettingsInput


@area.listing(
    "/notification-settings",
    "notifications/settings.html",
    api="/notification-settings",
    title=say("Notification settings"),
    permission="view",
    menu=Menu("notifications", "sliders-horizontal", 60),
    extras=shared.choices,
)
async def settings_list(visit: Visit, query: Owned) -> Select[ApplicationSettings]:
    snapshot = visit.snapshot
    ids = [
        each.id
        for each in sorted(snapshot.accounts.values(), key=lambda each: (each.tenant.name, each.name))
        if query.tenant_id in (None, each.tenant.id) and query.application_id in (None, each.id)
    ]
    own = snapshot.piece(Catalogue).settings
    return Given(ids, lambda each: ApplicationSettings(each, shared.application_name(visit, each), own(each)))


@area.page(
    _SETTINGS, "notifications/settings_form.html", api=_SETTINGS, title=say("Notification settings"),
    permission="view", under="notifications.settings_list", extras=shared.media_names,
)  # fmt: skip
async def settings_form(visit: Visit, application_id: int) -> ApplicationSettings:
    label = (await APPLICATIONS.row(visit.database, application_id))["label"]
    row = await settings.settings_row(visit.database, application_id)
    return ApplicationSettings(application_id, label, SETTINGS.decode(row, None) if row else SettingsInput())


@area.action("PUT", _SETTINGS, title=say("Change notification settings"), permission="configure")
async def save_settings(visit: Visit, entry: SettingsInput, application_id: int) -> None:
    await settings.save_settings(visit.db, visit.actor, entry, application_id)
