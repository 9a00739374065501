"""What an operator can ask of a message. Only its owner changes it, so each request is a row in the inbox."""

from typing import Final, Literal

import trio
from msgspec import Struct
from msgspec.structs import replace

from smsengine.access.audit import Actor, Change, record
from smsengine.errors import UserError
from smsengine.logs import mask, scrub
from smsengine.messages.wording import printable
from smsengine.storage.database import Connection, Database, Db, Row
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)

MAX_REASON: Final = 500


class Parked(Struct, frozen=True):
    id: int
    application_id: int
    channel_id: int
    address: str  # masked
    reason: str
    expires_at: int


async def cancel(database: Database, actor: Actor, message_id: int, reason: str) -> int:
    """Like the other requests, returns an id for `acted_on`."""
    async with database.transaction() as db:
        message = await hold(db, message_id)
        if message["step"] is None:
            raise UserError(f"Message {message_id} has already ended as {message['status']}.")
        if message["status"] not in ("scheduled", "queued"):
            raise UserError(f"Message {message_id} has gone to the carrier and cannot be called back.")
        return await _ask(db, actor, message, "cancel", reason)


async def requeue(database: Database, actor: Actor, message_id: int, reason: str) -> int:
    async with database.transaction() as db:
        message = await hold(db, message_id)
        if message["step"] != "parked":
            raise UserError(f"Message {message_id} is not parked: its status is {message['status']}.")
        return await _ask(db, actor, message, "requeue", reason)


async def requeue_all(database: Database, actor: Actor, reason: str) -> tuple[int, int]:
    """Returns how many were parked, and the id of the last request."""
    reason = _checked(reason)
    async with database.transaction() as db:
        await db.execute(Q.take_turn, id=0)
        count, last = await db.fetchrow(Q.requeue_parked, reason=reason)
        if not count:
            raise UserError("No parked message is left to requeue.")
        await audit(db, actor, "requeue request", "all parked messages", reason=reason, count=count)
        return count, last


async def correct(
    database: Database, actor: Actor, message_id: int, status: Literal["delivered", "undelivered"], reason: str
) -> int:
    if status not in ("delivered", "undelivered"):
        raise UserError("A message can be corrected to delivered or to undelivered.")
    async with database.transaction() as db:
        message = await hold(db, message_id)
        if message["step"] is not None:
            raise UserError(
                f"Message {message_id} is still open ({message['status']}); only a final status is corrected."
            )
        if not message["attempted"]:
            raise UserError(f"Message {message_id} ended as {message['status']} and never went to a carrier.")
        if (message["status"] == "delivered") == (status == "delivered"):
            raise UserError(f"Message {message_id} already stands as {message['status']}.")
        return await _ask(db, actor, message, f"correct_to_{status}", reason)


async def acted_on(db: Db, request_id: int, seconds: float = 5) -> bool:
    """Wait for the owner. It may find that the request comes too late, so look at the message afterwards."""
    with trio.move_on_after(seconds):
        while await db.fetchval(Q.still_asked, id=request_id):
            if not await node_running(db):
                return False
            await trio.sleep(0.05)
        return True
    return False


async def node_running(db: Db) -> bool:
    return bool(await db.fetchval(Q.node_running))


async def parked(db: Db, after: int = 0, limit: int = 100) -> tuple[int, list[Parked]]:
    """How many are parked, and a page of them, oldest first."""
    page = [Parked(*row) for row in await db.fetch(Q.parked, after=after, limit=limit)]
    return await db.fetchval(Q.count_parked), [replace(each, address=mask(each.address)) for each in page]


async def standing(db: Db, message_id: int) -> Row:
    """The message with its `status`, and its `step` if it is open."""
    if not 0 < message_id < 2**63 or not (row := await db.fetchrow(Q.standing, id=message_id)):
        raise UserError(f"There is no message {message_id}. `smsengine trace` finds the id by Msg_Id or number.")
    return row


async def hold(db: Db, message_id: int) -> Row:
    """As `standing`, and keeps other operators off the message until the transaction ends."""
    await standing(db, message_id)
    await db.execute(Q.take_turn, id=message_id)
    return await standing(db, message_id)


async def audit(db: Connection, actor: Actor, kind: str, subject: str, **detail: object) -> None:
    await record(db, actor, Change("created", kind, None, subject, scrub(detail)))


async def _ask(db: Connection, actor: Actor, message: Row, action: str, reason: str) -> int:
    reason = _checked(reason)
    await audit(
        db,
        actor,
        f"{action.replace('_', ' ')} request",
        f"message {message['id']}",
        reason=reason,
        was=message["status"],
    )
    return int(await db.fetchval(Q.ask, id=message["id"], action=action, reason=reason))


def _checked(reason: str) -> str:
    if not 1 <= len(reason := " ".join(reason.split())) <= MAX_REASON:
        raise UserError(f"Give a reason of 1 to {MAX_REASON} characters.")
    return printable(reason)
