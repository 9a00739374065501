"""What a vendor answered or reported, as events for the journal."""

import asyncio
from collections.abc import Callable

from msgspec.structs import astuple

from smsengine import clock
from smsengine.channels.cmpp_reports import MOST_UNSTORED
from smsengine.channels.vendor import Job, News, Report, Verdict, carrier_id, tidy
from smsengine.cmpp.text import UCS2
from smsengine.sending import lifecycle
from smsengine.sending.batch import Batch, Row
from smsengine.sending.events import AnswerKind, MessageEvent
from smsengine.sending.journal import Journal
from smsengine.sending.message import Message, State
from smsengine.sending.snapshot import Channel
from smsengine.sending.strays import Stray

ANSWER_KINDS: dict[str, AnswerKind] = {
    "taken": "accepted", "refused": "refused", "dead": "refused", "passing": "refused", "lost": "lost",
    "unsent": "unsent",
}  # fmt: skip


class Responded(MessageEvent):
    """What became of a request. A long SMS has one request, which answers for all the parts that it is billed as."""

    channel: Channel
    job: Job
    verdict: Verdict
    at: int
    record: Callable[[Batch, Message], None]

    def apply(self, batch: Batch, message: Message) -> None:
        job, verdict, before = self.job, self.verdict, message.state
        state, kind = self._next(message, batch.now), ANSWER_KINDS[verdict.fate]
        reference = verdict.fate == "taken" and (verdict.reference or verdict.code)
        charged = message.amount if state.money != before.money and state.step != "closed" else None
        for part in range(1, job.parts + 1):
            batch.answers.append(
                (
                    message.id, job.written_at, self.at, carrier_id(reference) if reference else None, None, None,
                    charged if part == job.parts else None, self.channel.id, job.attempt, part, kind,
                )
            )  # fmt: skip
        if verdict.code:
            said = tidy(f"{verdict.code}: {verdict.words}" if verdict.words else verdict.code, 300)
            batch.remarks.append((message.id, self.at, self.channel.id, "vendor", said))
        if verdict.fate == "lost":
            batch.doubted_addresses.append(message.address)
        elif verdict.fate == "taken" and state is not before:
            self.record(batch, message)
        self.outbox.move(batch, message, state)

    def _next(self, message: Message, now: int) -> State:
        state, attempt, channel, elsewhere = message.state, self.job.attempt, self.channel, self.outbox.router.elsewhere
        match self.verdict.fate:
            case "taken" if channel.ends_as == "receipt":
                for part in range(1, self.job.parts + 1):
                    state = lifecycle.accepted(message, state, attempt, part, channel, now)
                return state
            case "taken":
                return lifecycle.handed_over(state, attempt, channel)
            case "refused":
                return lifecycle.declined(message, state, attempt, tidy(self.verdict.code, 80), channel, now, elsewhere)
            case "dead":
                return lifecycle.misaddressed(message, state, attempt)
            case "passing":
                return lifecycle.stumbled(message, state, attempt, channel, now, elsewhere)
            case "lost":
                return lifecycle.unanswered(message, state, attempt, channel, now)
        return lifecycle.unsent(state, attempt)


class NotStoredError(Exception):
    """The vendor must hand it over again."""


class _Arrival:
    def __init__(self, strays: list[Row], uplinks: list[Row]) -> None:
        self.is_stored: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._strays, self._uplinks = strays, uplinks

    def decide(self, batch: Batch) -> None:
        batch.strays += self._strays
        batch.uplink_parts += self._uplinks
        batch.then.append(lambda: self._settle(True))

    def give_up(self, reason: str) -> None:
        self._settle(False)

    def turn_away(self) -> bool:
        return False  # what was pulled from a vendor cannot be had again

    def _settle(self, is_stored: bool) -> None:
        if not self.is_stored.done():
            self.is_stored.set_result(is_stored)


def has_room(journal: Journal) -> bool:
    return journal.is_taking and len(journal.events) < MOST_UNSTORED


async def store(journal: Journal, channel_id: int, news: News) -> None:
    """Returns once it is committed. Whoever owns the messages matches the reports, as for a carrier's."""
    if not news:
        return
    now, strays, uplinks = clock.now(), [], []
    for item in news:
        id_, theirs, address = journal.ids.take(now), carrier_id(item.reference), tidy(item.address, 320)
        if isinstance(item, Report):
            stat, done_time = tidy(item.stat, 80), tidy(item.done_time, 40)
            strays.append(astuple(Stray(id_, now, now, theirs, channel_id, address, stat, done_time)))
        else:
            text = item.text.encode("utf-16-be")
            uplinks.append((id_, theirs, channel_id, UCS2, 0, address, tidy(item.extension, 21), "", text))
    journal.add(arrival := _Arrival(strays, uplinks))
    if not await arrival.is_stored:
        raise NotStoredError
