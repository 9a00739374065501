"""What the journal looks for between batches: channels to own, deadlines that have passed, and the inbox."""

from smsengine.sending.events import Answered, Asked, Due
from smsengine.sending.journal import Journal, Keeper, Q
from smsengine.sending.outbox import Outbox
from smsengine.sending.outlets import Outlets
from smsengine.sending.strays import Strays
from smsengine.storage.database import Connection

PAGE = 1000


class Ownership(Keeper):
    """A channel's open messages belong to whoever holds its lock, on the connection that commits for them."""

    def __init__(self, journal: Journal, outbox: Outbox) -> None:
        self.owned: set[int] = set()
        self._journal = journal
        self._outbox = outbox
        self._locked_on: Connection | None = None

    async def recover(self, db: Connection) -> None:
        if db is not self._locked_on:  # the journal has made sure that nobody wrote in between
            await db.execute(Q.relock_channels, ids=sorted(self.owned))
            self._locked_on = db

    async def read(self, db: Connection, now: int, poll: bool) -> None:
        channels = self._outbox.router.snapshot.channels
        if not poll or not (free := sorted(channels.keys() - self.owned)):
            return
        taken = [row[0] for row in await db.fetch(Q.lock_channels, ids=free)]
        # Whatever the last owner had begun, it may or may not have written.
        begun = await db.fetch(Q.begun_attempts, channel_ids=taken)
        await self._outbox.load(db, [row["message_id"] for row in begun])
        self._journal.events += [
            Answered(self._outbox, message_id, channels[channel_id], attempt, bit + 1, "lost", now)
            for message_id, channel_id, attempt, unanswered in begun
            for bit in range(unanswered.bit_length())
            if unanswered >> bit & 1
        ]
        self.owned.update(taken)


class Upkeep(Keeper):
    def __init__(
        self, journal: Journal, outbox: Outbox, outlets: Outlets, ownership: Ownership, strays: Strays
    ) -> None:
        self._journal = journal
        self._outbox = outbox
        self._outlets = outlets
        self._ownership = ownership
        self._strays = strays

    async def read(self, db: Connection, now: int, poll: bool) -> None:
        if not poll:
            return
        owned, outbox, journal = list(self._ownership.owned), self._outbox, self._journal
        asked = await db.fetch(Q.inbox, channel_ids=owned, size=PAGE)
        # A receipt that waits to be matched must not lose the race against its message's timeout.
        due = [] if self._strays.is_behind else await db.fetch(Q.due, channel_ids=owned, now=now, size=PAGE)
        await outbox.load(db, [row["message_id"] for row in asked + due])
        for inbox_id, message_id, action, reason in asked:
            self.ask(Asked(outbox, message_id, action, reason, inbox_id))
        journal.events += [Due(outbox, row["message_id"], journal.listening_since) for row in due]
        if PAGE in (len(asked), len(due)):
            journal.poll_soon()

    def ask(self, request: Asked) -> None:
        message = self._outbox.cached.get(request.message_id)
        outlet = self._outlets.by_id.get(message.state.channel_id) if message else None  # none just after a start
        if request.action == "cancel" and outlet:
            outlet.withdraw(request.message_id)
        self._journal.add(request)
