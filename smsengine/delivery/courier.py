"""Hands deliveries to one customer connection, within its window, and reports what became of each."""

from collections import deque
from collections.abc import Callable
from time import monotonic
from typing import Literal

from msgspec import Struct

from smsengine import clock
from smsengine.cmpp.connection import Connection
from smsengine.cmpp.packets import Deliver, DeliverResp, Report, Result
from smsengine.cmpp.stamps import MsgIds, report_time, unsigned
from smsengine.sending.batch import Delivery
from smsengine.sending.ids import moment_of

Fate = Literal["confirmed", "refused", "throttled", "unanswered", "expired"]

_STUCK_AFTER = 2 * clock.SECOND  # with a full window; its receipts then go to the customer's other connections
_PAUSE_SECONDS = 0.2  # after result 8


class Try(Struct, gc=False):
    delivery: Delivery
    connection: int | None = None
    sequence: int | None = None
    msg_id: int = 0  # the packet's own
    written_at: int | None = None


# A try has ended: its fate, the customer's result, the time, and whether the customer had its chance to answer.
Settle = Callable[[Try, Fate, int | None, int, bool], None]


class Courier:
    def __init__(self, connection: Connection, number: int, window: int, msg_ids: MsgIds, settle: Settle) -> None:
        self.number = number
        self.window = window
        self.own: deque[Delivery] = deque()  # receipts for what this connection submitted
        self.unanswered: dict[int, Try] = {}  # by sequence, oldest first
        self.is_stuck = False
        self._connection = connection
        self._msg_ids = msg_ids
        self._settle = settle
        self._paused_until = 0.0

    def write(self, waiting: deque[Delivery], now: int) -> None:
        count = min(len(waiting), self.window - len(self.unanswered))
        if count <= 0 or monotonic() < self._paused_until:
            return
        connection = self._connection
        link, first_id = connection.link, self._msg_ids.take(now, count)
        for msg_id in range(first_id, first_id + count):
            delivery, sequence = waiting.popleft(), link.next_sequence()
            address, src_id = delivery.address.encode("latin-1"), delivery.src_id.encode("latin-1")
            service_id = delivery.service_id.encode("latin-1")
            if delivery.stat is None:
                udhi, fmt, content = int(delivery.udhi or 0), delivery.fmt or 0, delivery.content or b""
                packet = Deliver(
                    sequence, unsigned(delivery.msg_id), src_id, service_id, 0, udhi, fmt, address, b"", 0, content
                )
            else:
                report = Report(
                    unsigned(delivery.msg_id),
                    delivery.stat.encode("latin-1"),
                    report_time(moment_of(delivery.subject_id) // clock.MINUTE),
                    report_time((delivery.done_at or now) // clock.MINUTE),
                    address,
                )
                content = link.codec.encode_report(report)
                packet = Deliver(sequence, msg_id, src_id, service_id, 0, 0, 0, address, b"", 1, content)
            self.unanswered[sequence] = Try(delivery, self.number, sequence, packet.msg_id, now)
            connection.send(packet)

    def answered(self, answer: DeliverResp, now: int) -> bool:
        """Returns False if the answer is to nothing that we sent."""
        sent = self.unanswered.get(answer.sequence)
        # Clients echo the packet's Msg_Id, as they should, or the report's, or none.
        if sent is None or (answer.msg_id != sent.msg_id and answer.msg_id not in (0, unsigned(sent.delivery.msg_id))):
            return False
        del self.unanswered[answer.sequence]
        self.is_stuck = False
        if answer.result == Result.OK:
            self._settle(sent, "confirmed", answer.result, now, True)
        elif answer.result == Result.FLOW_CONTROL:
            self._paused_until = monotonic() + _PAUSE_SECONDS
            self._settle(sent, "throttled", answer.result, now, False)
        else:
            self._settle(sent, "refused", answer.result, now, True)
        return True

    def give_up_before(self, deadline: int, now: int) -> None:
        for sequence, sent in list(self.unanswered.items()):
            written_at = sent.written_at or now
            self.is_stuck |= len(self.unanswered) >= self.window and now - written_at >= _STUCK_AFTER
            if written_at > deadline:
                break
            self._settle(self.unanswered.pop(sequence), "unanswered", None, now, True)

    def abandon(self, now: int) -> None:
        """The connection is gone."""
        for sent in self.unanswered.values():
            self._settle(sent, "unanswered", None, now, False)
        self.unanswered.clear()
