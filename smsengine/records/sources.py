"""Where to look for messages without reading through the history."""

import re
from collections.abc import Sequence

from smsengine import clock
from smsengine.access.inputs import Invalid
from smsengine.messages import trace
from smsengine.numbers import normalise
from smsengine.records.paging import Q, Source, source
from smsengine.sending.ids import first_id
from smsengine.storage.database import Db

_FRESH = 15 * clock.SECOND  # messages this young are read from the facts, since the projector may not have them yet
_MOST_FOR_ONE_ID = 1000


def read_number(written: str | None) -> str | None:
    if not written or not written.strip():
        return None
    if number := normalise(re.sub(r"[\s-]", "", written)):
        return number
    raise Invalid("number", "expected a whole mobile number")


async def find_keyword(db: Db, keyword: str) -> tuple[str | None, int | None, Source]:
    """The number or the id that was written, and its messages. An id is ours, a customer's Msg_Id or a carrier's."""
    number, given_id = trace.read_keyword(keyword)
    if given_id is None:
        return number, None, source(db, Q.to_number, number=number)
    return None, given_id, source(db, Q.among, ids=await trace.find_ids(db, given_id, _MOST_FOR_ONE_ID))


def marked(
    db: Db, marks: Sequence[str], tenant_id: int | None, application_id: int | None, channel_id: int | None = None
) -> list[Source]:
    """Messages with any of these marks, a few seconds late."""
    owner = {"tenant_id": tenant_id, "application_id": application_id}
    return [source(db, Q.marked, mark=mark, channel_id=channel_id, **owner) for mark in marks]


def messages_of(
    db: Db,
    tenant_id: int | None,
    application_id: int | None,
    channel_id: int | None = None,
    status: str | None = None,
    *,
    is_open: bool | None = None,
) -> list[Source]:
    """`is_open` leaves out the closed messages, or the open ones."""
    values = {"tenant_id": tenant_id, "application_id": application_id, "channel_id": channel_id, "mark": status}
    if is_open is None and not any(values.values()):
        return [source(db, Q.scanned, text=None, tenant_id=None, application_id=None)]
    fresh = first_id(clock.now() - _FRESH)
    closed = [source(db, Q.just_closed, fresh=fresh, **values), source(db, Q.marked, **values)]
    return ([] if is_open else closed) + ([] if is_open is False else [source(db, Q.still_open, **values)])
