"""Filings: whether a carrier has accepted a signature on a channel."""

from typing import Literal

from msgspec import Struct

from smsengine.access import audit
from smsengine.access.audit import Actor, Change
from smsengine.access.inputs import Name, checked
from smsengine.content.signatures import SIGNATURES
from smsengine.routing.groups import find_channel
from smsengine.storage.connection import Connection
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
FilingStatus = Literal["waiting_material", "pending", "exporting", "submitted", "approved", "rejected"]


class FilingInput(Struct, kw_only=True):
    channel: Name
    status: FilingStatus = "approved"


async def save_filing(db: Connection, actor: Actor, entry: FilingInput, signature_id: int) -> None:
    entry = checked(entry, FilingInput)
    await SIGNATURES.for_change(db, signature_id)
    channel_id = await find_channel(db, entry.channel, "channel")
    row = await db.fetchrow(Q.find_filing, signature_id=signature_id, channel_id=channel_id)
    if row["status"] == entry.status:
        return
    await db.execute(Q.set_filing, signature_id=signature_id, channel_id=channel_id, status=entry.status)
    label = f"{row['label']} on {entry.channel}"
    if row["status"]:
        change = Change("changed", "filing", signature_id, label, {"status": [row["status"], entry.status]})
    else:
        change = Change("created", "filing", signature_id, label, {"status": entry.status})
    await audit.record(db, actor, change)
