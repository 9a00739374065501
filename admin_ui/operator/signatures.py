"""Applications' signatures, and how each stands with the channels that would carry it."""

from datetime import datetime
from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from admin_ui.actions import Created, Id, Preflight, Reason
from admin_ui.area import Area
from admin_ui.listing import Filters, Search, Select
from admin_ui.operator.tenants import owner_choices
from admin_ui.routes import Menu
from admin_ui.values import shaped
from admin_ui.visit import Visit
from smsengine.access.inputs import Name
from smsengine.content import removal, signatures
from smsengine.content.signatures import LISTS, SIGNATURES, SignatureInput, Verdict
from smsengine.errors import say
from smsengine.filing.statuses import FilingInput, FilingStatus, save_filing
from smsengine.sending.message import Carrier
from smsengine.storage.connection import Row

area = Area("signatures")
Standing = Literal["no_channel", "not_filed", "under_way", "partial_approved", "approved", "rejected"]


class SignatureFilters(Filters):
    tenant_id: Id | None = None
    application_id: Id | None = None
    search: Search = ""
    status: Verdict | None = None


class Filing(Struct):
    channel_id: int
    channel: str
    carriers: list[Carrier]  # for which the application uses the channel
    status: FilingStatus | Literal["not_filed", "not_required"]
    changed_at: datetime | None


class Coverage(Struct):
    """How many of the application's channels for one carrier may carry the signature."""

    status: Standing
    ready: int
    channels: int


class SignatureRow(Struct):
    id: int
    name: str
    status: Verdict
    extension: str
    tenant_id: int
    tenant: str
    application_id: int
    application: str
    templates: int
    created_at: datetime
    filings: list[Filing]
    coverage: dict[Carrier, Coverage]


def _coverage(statuses: list[str]) -> Coverage:
    ready = sum(status in ("approved", "not_required") for status in statuses)
    standing: Standing
    if ready:
        standing = "approved" if ready == len(statuses) else "partial_approved"
    elif set(statuses) - {"not_filed", "rejected"}:
        standing = "under_way"
    elif "rejected" in statuses:
        standing = "rejected"
    else:
        standing = "not_filed" if statuses else "no_channel"
    return Coverage(standing, ready, len(statuses))


def _signature_row(row: Row) -> SignatureRow:
    filings = [Filing(*each) for each in row["filings"]]
    coverage = {
        carrier: _coverage([each.status for each in filings if carrier in each.carriers])
        for carrier in get_args(Carrier)
    }
    return shaped(SignatureRow, row, filings=filings, coverage=coverage)


@area.listing(
    "/signatures",
    "signatures/list.html",
    api="/enterprise-signatures",
    title=say("Signatures"),
    permission="view",
    menu=Menu("customers", "signature", 30),
    extras=owner_choices,
)
async def index(visit: Visit, query: SignatureFilters) -> Select[SignatureRow]:
    return Select(
        LISTS.list_signatures,
        _signature_row,
        id=None,
        tenant_id=query.tenant_id,
        application_id=query.application_id,
        search=query.search.strip(),
        status=query.status,
    )


@area.listing(
    "/signatures/filings",
    "signatures/matrix.html",
    api="/enterprise-signatures/filings",
    title=say("Filings by channel"),
    permission="view",
    under="signatures.index",
    extras=owner_choices,
)
async def matrix(visit: Visit, query: SignatureFilters) -> Select[SignatureRow]:
    return await index(visit, query)


class SignaturePage(Struct):
    signature: SignatureRow


async def _channels(visit: Visit) -> dict[str, object]:
    return {"channels": [row["name"] for row in await visit.database.fetch(LISTS.fileable_channels)]}


@area.page(
    "/signatures/<id:signature_id>",
    "signatures/show.html",
    api="/enterprise-signatures/<id:signature_id>",
    title=say("Signature"),
    permission="view",
    under="signatures.index",
    extras=_channels,
)
async def show(visit: Visit, signature_id: int) -> SignaturePage:
    unfiltered = dict.fromkeys(LISTS.list_signatures.parameters)
    row = await visit.database.fetchrow(LISTS.list_signatures, **unfiltered | {"id": signature_id, "search": ""})
    if row is None:
        raise SIGNATURES.missing(signature_id)
    return SignaturePage(_signature_row(row))


class NewSignature(Struct):
    application_id: Id
    name: Name
    extension: str = ""


@area.action(
    "POST",
    "/enterprise-signatures",
    title=say("Create signature"),
    permission="configure",
    recent_password=True,
    status=201,
)
async def create(visit: Visit, entry: NewSignature) -> Created:
    signature = SignatureInput(name=entry.name, extension=entry.extension)
    return Created(await signatures.save_signature(visit.db, visit.actor, signature, entry.application_id))


class SignatureEdit(Struct):
    extension: str


@area.action(
    "PUT",
    "/enterprise-signatures/<id:signature_id>",
    title=say("Edit signature"),
    permission="configure",
    recent_password=True,
)
async def edit(visit: Visit, entry: SignatureEdit, signature_id: int) -> None:
    await signatures.amend_signature(visit.db, visit.actor, signature_id, extension=entry.extension)


class ContentStatus(Struct):
    status: Literal["approved", "disabled"]


@area.action(
    "POST",
    "/enterprise-signatures/<id:signature_id>/status",
    title=say("Enable or disable a signature"),
    permission="configure",
    recent_password=True,
)
async def set_status(visit: Visit, entry: ContentStatus, signature_id: int) -> None:
    await signatures.amend_signature(visit.db, visit.actor, signature_id, status=entry.status)


class FilingResult(Struct):
    channels: Annotated[list[Name], Meta(min_length=1, max_length=200)]
    status: FilingStatus


@area.action(
    "POST",
    "/enterprise-signatures/<id:signature_id>/filings",
    title=say("Record filing"),
    permission="configure",
    recent_password=True,
)
async def record_filing(visit: Visit, entry: FilingResult, signature_id: int) -> None:
    for channel in entry.channels:
        await save_filing(visit.db, visit.actor, FilingInput(channel=channel, status=entry.status), signature_id)


async def _before_deleting(visit: Visit, signature_id: int) -> Preflight:
    row = await SIGNATURES.row(visit.db, signature_id)
    return Preflight(
        facts={say("Signature"): row["label"], say("ID"): signature_id, say("Status"): say(row["status"])},
        state=shaped(SignatureInput, row),
        effects=[say("Messages with it are refused from now on. History stays. Added again, it must be filed again.")],
        blocked=await removal.reasons_to_keep_signature(visit.db, row),
    )


@area.action(
    "DELETE",
    "/enterprise-signatures/<id:signature_id>",
    title=say("Delete signature"),
    permission="configure",
    recent_password=True,
    preflight=_before_deleting,
)
async def delete(visit: Visit, entry: Reason, signature_id: int) -> None:
    await removal.delete_signature(visit.db, visit.actor, signature_id, entry.reason)
