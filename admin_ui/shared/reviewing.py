"""A reviewer's decision, and a thing's past reviews as its tenant sees them (`reviews/parts.html` shows those)."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from admin_ui.framework.values import BigId, shaped
from smsengine.reviews import records
from smsengine.reviews.records import Note
from smsengine.storage.connection import Db


class PastReview(Struct):
    id: BigId
    status: records.Status
    subject: str
    content: str
    note: str
    submitted_at: datetime
    decided_at: datetime | None


async def past_reviews(db: Db, kind: records.Kind, subject_id: int) -> list[PastReview]:
    return [shaped(PastReview, row) for row in await records.history(db, kind, subject_id)]


Why = Annotated[str, Meta(min_length=1, max_length=500)]


class Approval(Struct):
    note: Note = ""


class Rejection(Struct):
    reason: Why
