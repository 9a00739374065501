"""A thing's reviews, as its tenant sees them. `reviews/parts.html` has the macro that shows them."""

from datetime import datetime

from msgspec import Struct

from admin_ui.framework.values import BigId, shaped
from smsengine.reviews import records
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
