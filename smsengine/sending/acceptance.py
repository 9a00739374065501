"""The last steps of admission, which need the books: the balance, then the daily limits."""

from smsengine import clock
from smsengine.sending import lifecycle
from smsengine.sending.batch import Batch
from smsengine.sending.books import Books, Purse, tally_for
from smsengine.sending.message import Message, Refusal, Stat, State
from smsengine.sending.outbox import Outbox
from smsengine.sending.snapshot import Application

_NO_BALANCE = lifecycle.refused(Refusal(Stat.NO_BALANCE, "the tenant's balance and credit are used up"))
_MOST_REMEMBERED = 200_000


class Acceptance:
    def __init__(self, outbox: Outbox, books: Books) -> None:
        self._outbox = outbox
        self._books = books
        self._over_limit: set[int] = set()  # hashes of the requests that have been stored as over a limit

    def accept(self, batch: Batch, application: Application, admitted: list[tuple[Message, State]]) -> bool:
        """Store one request's messages. Returns False if a daily limit refuses the request as a whole."""
        purse, own, shared = self._books.tab(application, batch.now)
        count = len(admitted)
        if count > own.left or count > shared.left:
            count = _affordable(purse, admitted)
            if count and (count > own.left or count > shared.left):
                self._refuse(batch, admitted, "application" if count > own.left else "tenant")
                return False
        count = 0
        for message, first in admitted:
            state = first
            if state.money == "frozen":
                if purse.left > 0:
                    purse.least_left = purse.left
                    purse.left -= message.amount
                    count += 1
                else:
                    purse.has_refused = True
                    state = _NO_BALANCE
            self._store(batch, message, state)
        own.left, own.used = own.left - count, own.used + count
        shared.left, shared.used = shared.left - count, shared.used + count
        tally = tally_for(batch, admitted[0][0])
        tally.submits += 1
        tally.messages += len(admitted)
        return True

    def _store(self, batch: Batch, message: Message, state: State) -> None:
        if state.step == "closed":
            _change(batch, message, "amount", 0)
        self._outbox.cached[message.id] = message
        self._outbox.move(batch, message, state)

    def _refuse(self, batch: Batch, admitted: list[tuple[Message, State]], scope: str) -> None:
        first = admitted[0][0]
        tally = tally_for(batch, first)
        key = hash((clock.day_of(batch.now), first.application_id, first.content, *(m.address for m, _ in admitted)))
        if key in self._over_limit:  # clients retry on result 8, for as long as it takes
            tally.repeats_over_limit += 1
            return
        if len(self._over_limit) >= _MOST_REMEMBERED:
            self._over_limit.clear()
        self._over_limit.add(key)
        batch.undo.append(lambda: self._over_limit.discard(key))
        state = lifecycle.refused(Refusal(Stat.DAILY_LIMIT, f"the {scope}'s daily limit is reached"))
        for message, _ in admitted:
            _change(batch, message, "receipts", 0)  # the customer is told at once instead
            self._store(batch, message, state)
        tally.submits += 1
        tally.messages += len(admitted)


def _affordable(purse: Purse, admitted: list[tuple[Message, State]]) -> int:
    count, left = 0, purse.left
    for message, state in admitted:
        if state.money == "frozen" and left > 0:
            count, left = count + 1, left - message.amount
    return count


def _change(batch: Batch, message: Message, field: str, value: int) -> None:
    """Change a message for this batch only: decided again, it may fare differently."""
    before = getattr(message, field)
    setattr(message, field, value)
    batch.undo.append(lambda: setattr(message, field, before))
