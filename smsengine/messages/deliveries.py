"""Adding to what customers are owed from outside the journal, and saying what they are owed."""

from msgspec import Struct
from msgspec.structs import astuple

from smsengine.access.audit import Actor
from smsengine.errors import UserError
from smsengine.messages.actions import Q, audit, hold
from smsengine.sending.snapshot import Application, Snapshot
from smsengine.storage.database import Database, Db


class Packet(Struct, frozen=True, kw_only=True):
    """A new row of `deliveries`."""

    application_id: int
    subject_id: int
    msg_id: int
    address: str
    src_id: str
    service_id: str
    retry: bool
    stat: str | None = None
    done_at: int | None = None
    fmt: int | None = None
    udhi: bool | None = None
    content: bytes | None = None
    due_at: int = 0  # which is how the node notices it


class Resent(Struct, frozen=True):
    """Counts of DELIVER packets."""

    added: int
    hurried: int  # were waiting for a later try, and are due now
    unchanged: int  # were already waiting for the customer or in flight


class Owed(Struct, frozen=True):
    application_id: int
    receipts: int
    uplinks: int  # counted in packets
    retrying: int  # of both, those that have been tried
    since: int


async def owe(db: Db, packets: list[Packet]) -> None:
    if packets:
        await db.copy_records("deliveries", Packet.__struct_fields__, map(astuple, packets))


async def owe_again(db: Db, packets: list[Packet]) -> Resent:
    """Queue one subject's packets without doubling any. The caller holds a lock on the subject."""
    application_id, subject_id = packets[0].application_id, packets[0].subject_id
    rows = await db.fetch(Q.queued, application_id=application_id, subject_id=subject_id)
    queued = {(row["msg_id"], row["stat"]): row for row in rows}
    found = [queued[packet.msg_id, packet.stat] for packet in packets if (packet.msg_id, packet.stat) in queued]
    delayed = [row["id"] for row in found if row["due_at"]]
    await db.execute(Q.hurry, application_id=application_id, ids=delayed)
    await owe(db, [packet for packet in packets if (packet.msg_id, packet.stat) not in queued])
    return Resent(len(packets) - len(found), len(delayed), len(found) - len(delayed))


def reachable(snapshot: Snapshot, application_id: int) -> Application:
    if not (application := snapshot.applications.get(application_id)):
        raise UserError(f"There is no application {application_id}.")
    if not application.cmpp_enabled:
        raise UserError(f"Application {application.name} has CMPP switched off, so nothing can be sent to it.")
    return application


async def resend(database: Database, snapshot: Snapshot, actor: Actor, message_id: int) -> Resent:
    """Send a closed message's receipts again, with its present status, even if the customer has confirmed them."""
    async with database.transaction() as db:
        message = await hold(db, message_id)
        if message["stat"] is None:
            raise UserError(f"Message {message_id} has no receipt yet: its status is {message['status']}.")
        if not message["receipts"]:
            raise UserError(f"Message {message_id} has no receipt to send: the customer asked for none.")
        application = reachable(snapshot, message["application_id"])
        packets = [
            Packet(
                application_id=application.id,
                subject_id=message_id,
                msg_id=msg_id,
                address=message["address"],
                src_id=message["src_id"],
                service_id=message["service_id"],
                retry=application.retry_receipts,
                stat=message["stat"],
                done_at=message["done_at"],
            )
            for msg_id in (message["part_ids"] or [message["msg_id"]])[: message["receipts"]]
        ]
        await audit(db, actor, "resend", f"message {message_id}", stat=message["stat"])
        return await owe_again(db, packets)


async def owed(db: Db) -> list[Owed]:
    """By application, the longest wait first."""
    return [Owed(*row) for row in await db.fetch(Q.owed)]
