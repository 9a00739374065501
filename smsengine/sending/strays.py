"""Receipts that matched nothing in memory: early, late, repeated, from a sibling channel or from before a restart.

Each is stored and acknowledged first, and then matched by channel, carrier's id and number, or else to that number's
only attempt in doubt. One that matches nothing is tried again, ever less often.
"""

from collections import defaultdict
from typing import Any

from msgspec import Struct

from smsengine.clock import DAY, HOUR, SECOND
from smsengine.cmpp.packets import Result
from smsengine.sending.batch import Batch, Event, News, Row
from smsengine.sending.events import KEEP_STRAYS, Answered, MessageEvent, Reply, Reported
from smsengine.sending.forwarding import is_too_new
from smsengine.sending.ids import first_id
from smsengine.sending.journal import Journal, Keeper, Q
from smsengine.sending.lifecycle import INTERIM_STATS
from smsengine.sending.outbox import Outbox
from smsengine.storage.database import Connection
from smsengine.storage.system_log import SystemLog

PAGE = 1000
LOOK_BACK = 8 * DAY  # for closed messages; an open one is found however old it is
_SOONEST_RETRY = 50


class Stray(Struct, gc=False):
    """The columns of `stray_receipts`."""

    id: int
    at: int
    due_at: int
    carrier_id: int
    channel_id: int
    address: str
    stat: str
    done_time: str


class Arrived(News):
    """Something from a carrier that is only stored for now, and acknowledged once it is."""

    row: Row
    is_receipt: bool
    reply: Reply

    def decide(self, batch: Batch) -> None:
        (batch.strays if self.is_receipt else batch.uplink_parts).append(self.row)
        batch.replies.append(self.reply)

    def give_up(self, reason: str) -> Event | None:
        send, response = self.reply
        response.result = Result.OTHER
        send(response)
        return None


class _Unmatched(News):
    stray_id: int
    due_at: int | None

    def decide(self, batch: Batch) -> None:
        if self.due_at is None:
            batch.done_strays.append(self.stray_id)
        else:
            batch.delayed_strays.append((self.stray_id, self.due_at))


class Strays(Keeper):
    def __init__(self, journal: Journal, outbox: Outbox, system_log: SystemLog) -> None:
        self.is_behind = False
        self._journal = journal
        self._outbox = outbox
        self._log = system_log
        self._look_at: int | None = None

    def committed(self, batch: Batch) -> None:
        if batch.strays or batch.doubted_addresses or self.is_behind:
            self._look_at = 0
        elif batch.delayed_strays:
            self._look_at = min(due_at for _, due_at in batch.delayed_strays)
        else:
            return
        self._journal.wake(max(self._look_at - batch.now, 0) / SECOND)

    async def read(self, db: Connection, now: int, poll: bool) -> None:
        if not poll and (self._look_at is None or now < self._look_at):
            return
        self._look_at = None
        ours = None if self._outbox.channels is None else list(self._outbox.channels)
        strays = [Stray(*row) for row in await db.fetch(Q.due_strays, now=now, channel_ids=ours, size=PAGE)]
        self.is_behind = len(strays) == PAGE
        if strays:
            events = await self._match(db, sorted(strays, key=lambda stray: stray.id), now)
            await self._outbox.load(db, [event.message_id for event in events if isinstance(event, Reported)])
            self._journal.events += [
                event
                for event in events
                if not (isinstance(event, MessageEvent) and is_too_new(self._outbox, event.message_id))
            ]

    async def _match(self, db: Connection, strays: list[Stray], now: int) -> list[Event]:
        since = await db.fetchval(Q.oldest_of_interest, since=first_id(now - LOOK_BACK))
        answered = defaultdict(list)
        for part in await db.fetch(Q.answered_parts, ids=list({stray.carrier_id for stray in strays}), since=since):
            answered[self._account(part["channel_id"]), part["address"], part["carrier_id"]].append(dict(part))
        unsure = {
            stray.address
            for stray in strays
            if all(part["reported"] for part in answered[self._key(stray)])  # also if there is none
        }
        unanswered = defaultdict(list)
        for part in await db.fetch(Q.unanswered_parts, addresses=list(unsure), since=since) if unsure else ():
            unanswered[self._account(part["channel_id"]), part["address"]].append(dict(part))

        events: list[Event] = []
        for stray in strays:
            key = self._key(stray)
            open_parts = [part for part in unanswered[key[:2]] if part["at"] <= stray.at]
            found = next((part for part in answered[key] if not part["reported"]), None)
            if found is None and not all(part["lost"] for part in open_parts):
                pass  # an answer that is still to come may name this id
            elif found is None and answered[key]:
                found = answered[key][0]  # a repeat
            elif found is None and len({part["message_id"] for part in open_parts}) == 1:
                found = open_parts[0]
                unanswered[key[:2]].remove(found)
                answered[key].append(found)
                events.append(Answered(*self._place(found), "inferred", stray.at, carrier_id=stray.carrier_id))
            if found is None:
                events.append(self._put_off(stray, now))
            else:
                found["reported"] = found.get("reported") or stray.stat not in INTERIM_STATS
                news = stray.at, stray.carrier_id, stray.channel_id, stray.stat, stray.done_time
                events.append(Reported(*self._place(found), *news, stray_id=stray.id))
        return events

    def _put_off(self, stray: Stray, now: int) -> Event:
        age = now - stray.at
        if age < KEEP_STRAYS:
            return _Unmatched(stray.id, now + min(max(age, _SOONEST_RETRY), HOUR))
        self._log.note("receipt matched no message", level="warning", channel_id=stray.channel_id,
                       carrier_id=stray.carrier_id, number=stray.address, stat=stray.stat)  # fmt: skip
        return _Unmatched(stray.id, None)

    def _place(self, part: dict[str, Any]) -> tuple[Outbox, int, Any, int, int]:
        channel = self._outbox.router.snapshot.channels[part["channel_id"]]
        return self._outbox, part["message_id"], channel, part["attempt"], part["part"]

    def _key(self, stray: Stray) -> tuple[object, str, int]:
        return self._account(stray.channel_id), stray.address, stray.carrier_id

    def _account(self, channel_id: int) -> object:
        """A channel that only other nodes have heard of matches nothing, until this one has too."""
        channel = self._outbox.router.snapshot.channels.get(channel_id)
        return channel.gateway if channel else None
