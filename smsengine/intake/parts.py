"""Joins customers' long messages. Each part is stored before it is acknowledged, and may come on any connection."""

from collections import Counter
from functools import partial

from msgspec import Struct
from msgspec.structs import astuple

from smsengine import clock
from smsengine.cmpp import text
from smsengine.cmpp.packets import Result
from smsengine.cmpp.stamps import signed, unsigned
from smsengine.intake.submits import BadSubmitError, read_content
from smsengine.sending.admission import Request
from smsengine.sending.batch import Batch, Call
from smsengine.sending.engine import Engine
from smsengine.sending.ids import moment_of
from smsengine.sending.journal import Keeper
from smsengine.sending.message import Refusal, Stat
from smsengine.storage.database import Connection
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)

MOST_OPEN = 20_000  # recipients of one application's parts that wait for the rest


class Part(Struct, gc=False):
    """The columns of `customer_parts`."""

    id: int
    msg_id: int
    sequence: int
    send_at: int | None
    expires_at: int | None
    application_id: int
    connection: int
    reference: int
    total: int
    number: int
    fmt: int
    wants_receipt: bool
    service_id: str
    src_id: str
    suffix: str
    addresses: list[str]
    content: bytes
    origin: str | None

    @property
    def key(self) -> "Key":
        return self.application_id, self.src_id, self.reference, self.total, *self.addresses


Key = tuple[object, ...]


class Joiner(Keeper):
    def __init__(self, engine: Engine, join_seconds: float) -> None:
        self._engine = engine
        self._wait = int(join_seconds * clock.SECOND)
        self._open: dict[Key, list[Part]] = {}  # oldest first
        self._load: Counter[int] = Counter()

    def part(self, application_id: int, request: Request, place: text.Place, content: bytes, now: int) -> Part:
        return Part(
            self._engine.journal.ids.take(now), signed(request.msg_id or 0), request.sequence or 0, request.send_at,
            request.expires_at, application_id, request.connection or 0, *place, request.fmt, request.receipts > 0,
            request.service_id, request.src_id, request.suffix, request.addresses, content, request.origin,
        )  # fmt: skip

    def knows(self, part: Part) -> bool:
        """Whether its stored siblings are in memory. If not, they will be for the next batch."""
        return True

    def add(self, batch: Batch, part: Part) -> int | None:
        """The Msg_Id to answer with, or None if the whole is over a daily limit. Raises `BadSubmitError`."""
        key = part.key
        parts = self._open.get(key, [])
        for other in parts:
            if other.number == part.number and (other.fmt, other.content) == (part.fmt, part.content):
                return unsigned(other.msg_id)
            if other.number == part.number or other.fmt != part.fmt:
                raise BadSubmitError(Result.MALFORMED, "the part conflicts with one that came under the same reference")
        if len(parts) + 1 == part.total:
            request = self._request([*parts, part])
            read_content(request, b"".join(each.content for each in sorted([*parts, part], key=_place)))
            if not self._admit(batch, part.application_id, request):
                return None  # the other parts stay, so that this one can be tried again
            self._close(batch, key)
        elif not parts and self._load[part.application_id] >= MOST_OPEN:
            raise BadSubmitError(Result.FLOW_CONTROL, "too many long messages are incomplete")
        else:
            self._open.setdefault(key, []).append(part)
            self._load[part.application_id] += len(part.addresses)
            batch.parts[part.id] = astuple(part)
        return unsigned(part.msg_id)

    def give_up_on(self, batch: Batch, key: Key) -> None:
        if (parts := self._open.get(key)) and moment_of(parts[0].id) + self._wait <= batch.now:
            request = self._request(parts)
            request.refusal = Refusal(Stat.INCOMPLETE, f"only {len(parts)} of its {parts[0].total} parts came")
            request.content = "…".join(map(_legible, sorted(parts, key=_place)))
            self._admit(batch, parts[0].application_id, request)
            self._close(batch, key)

    def _request(self, parts: list[Part]) -> Request:
        parts = sorted(parts, key=_place)
        first, last_to_come = parts[0], max(parts, key=lambda part: part.id)
        receipts = sum(part.wants_receipt for part in parts)
        if self._engine.router.snapshot.applications[first.application_id].first_part_receipt:
            receipts = min(receipts, 1)
        else:
            parts.sort(key=lambda part: not part.wants_receipt)  # those that are owed a receipt come first
        return Request(
            first.addresses, "", first.fmt, "cmpp", first.service_id, first.src_id, first.suffix,
            last_to_come.connection, first.sequence, unsigned(first.msg_id), receipts, first.send_at, first.expires_at,
            [unsigned(part.msg_id) for part in parts], origin=last_to_come.origin,
        )  # fmt: skip

    def _admit(self, batch: Batch, application_id: int, request: Request) -> bool:
        engine = self._engine
        application = engine.router.snapshot.applications[application_id]
        return engine.acceptance.accept(batch, application, engine.admission.admit(application, request, batch.now))

    def _close(self, batch: Batch, key: Key) -> None:
        for part in self._open.pop(key):
            self._load[part.application_id] -= len(part.addresses)
            if not batch.parts.pop(part.id, None):  # one that came in this very batch need not be stored at all
                batch.done_parts.append(part.id)

    async def recover(self, db: Connection) -> None:
        self._open, self._load = {}, Counter()
        for row in await db.fetch(Q.parts):
            part = Part(*row)
            self._open.setdefault(part.key, []).append(part)
            self._load[part.application_id] += len(part.addresses)

    async def read(self, db: Connection, now: int, poll: bool) -> None:
        journal = self._engine.journal
        # The rest could not have come while we were away.
        if poll and now >= journal.listening_since + min(self._wait, clock.MINUTE):
            for key, parts in self._open.items():
                if moment_of(parts[0].id) + self._wait > now:
                    break
                journal.events.append(Call(partial(self.give_up_on, key=key)))


def _place(part: Part) -> int:
    return part.number


def _legible(part: Part) -> str:
    try:
        return text.decode(part.fmt, part.content)
    except text.UnreadableError:
        return part.content.hex()
