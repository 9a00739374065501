"""A message's facts, told in order and in plain words. No I/O."""

from collections.abc import Iterator
from typing import Final, Literal

from msgspec import Struct

from smsengine.billing.money import Yuan
from smsengine.cmpp.packets import Result
from smsengine.cmpp.stamps import unsigned
from smsengine.messages.codes import result_meaning, stat_meaning
from smsengine.messages.facts import Facts, channel_name
from smsengine.messages.wording import counted, span, when
from smsengine.sending.ids import moment_of
from smsengine.sending.lifecycle import INTERIM_STATS
from smsengine.sending.message import Stat
from smsengine.sending.snapshot import Snapshot
from smsengine.storage.database import Row

Kind = Literal["admission", "remark", "attempt", "answer", "receipt", "outcome", "delivery"]

_CHARGED: Final = {
    "acceptance": "charged when a carrier accepts it, and refunded if it fails",
    "delivery": "charged only when it is delivered",
    "submission": "charged on submission, with no refund",
}
_VERDICTS: Final = {
    "delivered": "Delivered",
    "undelivered": "Not delivered",
    "submit_failed": "No carrier took it",
    "timeout": "Timed out without a final receipt",
    "expired": "Expired before it could be sent",
    "canceled": "Cancelled",
    "rejected": "Refused",
    "filtered": "Blocked",
}
_MOVES: Final = {
    "charge": "charged",
    "release": "released",
    "refund": "refunded",
    "debit": "charged",
    "credit": "refunded",
}


class Event(Struct, frozen=True):
    at: int
    kind: Kind
    text: str


def timeline(facts: Facts, snapshot: Snapshot) -> list[Event]:
    # Within one millisecond: by attempt, then in the order in which things must have happened.
    last = len(facts.attempts) + 1
    placed = [(0, 0, event) for event in _admission(facts)]
    placed += [(row["attempt"], 2, _attempt(facts, snapshot, row)) for row in facts.attempts]
    placed += [(row["attempt"], 3, _answer(facts, row)) for row in facts.answers]
    placed += [(row["attempt"], 4, _receipt(facts, snapshot, place)) for place, row in enumerate(facts.receipts)]
    for row in facts.remarks:
        before = sum(attempt["at"] < row["at"] for attempt in facts.attempts)
        placed.append((before, 5, _remark(snapshot, row)))
    placed += [(last, 0, _outcome(row)) for row in facts.outcomes]
    placed += [(last, 1, _delivery(row)) for row in facts.delivery_attempts]
    return [event for *_, event in sorted(placed, key=lambda item: (item[2].at, item[0], item[1]))]


def late_success(facts: Facts, snapshot: Snapshot) -> bool:
    """Whether a carrier has reported every part delivered although the message stands as failed."""
    if len(facts.outcomes) != 1 or facts.status == "delivered":
        return False
    good = {(row["attempt"], row["part"]) for row in facts.receipts if row["stat"] == Stat.DELIVERED}
    for row in facts.attempts:
        channel = snapshot.channels.get(row["channel_id"])
        if sum(attempt == row["attempt"] for attempt, _ in good) >= (
            1 if channel and channel.one_receipt else row["parts"]
        ):
            return True
    return False


def _admission(facts: Facts) -> Iterator[Event]:
    message = facts.message
    at = moment_of(message.id)
    text = f"Received over {message.source.upper()}"
    if message.connection is not None:
        text += f" on connection {message.connection}"
    if message.part_ids:
        ids = ", ".join(str(unsigned(part_id)) for part_id in message.part_ids)
        text += f" in {counted(len(message.part_ids), 'part')}, with Msg_Ids {ids}"
    elif message.msg_id is not None:
        text += f", with Msg_Id {unsigned(message.msg_id)}"
    yield Event(at, "admission", text + ".")
    if facts.outcomes and facts.outcomes[0]["money"] == "none":
        return
    kind = ("priority " if message.priority else "") + message.message_class
    where = ", ".join(filter(None, (message.carrier, message.province)))
    yield Event(at, "admission", f"Accepted as {kind} for {where}, valid until {when(message.expires_at)}.")
    price = f"{counted(message.units, 'unit')} at {Yuan(message.amount // max(message.units, 1))}"
    yield Event(at, "admission", f"{Yuan(message.amount)} yuan frozen ({price}), to be {_CHARGED[message.charge_on]}.")
    if message.send_at > at + 1000:
        yield Event(at, "admission", f"Scheduled for {when(message.send_at)}.")


def _attempt(facts: Facts, snapshot: Snapshot, row: Row) -> Event:
    text = (
        f"Attempt {row['attempt']} on {channel_name(snapshot, row['channel_id'])} from {row['sender']}: "
        f"{counted(row['parts'], 'part')}, costing us {Yuan(row['cost'])} each."
    )
    if previous := row["attempt"] - 1:
        answers = [a for a in facts.answers if a["attempt"] == previous and a["at"] <= row["at"]]
        kinds = {a["kind"] for a in answers}
        failed = any(a["kind"] == "refused" and a["result"] != Result.FLOW_CONTROL for a in answers) or any(
            r["attempt"] == previous and r["at"] <= row["at"] and r["stat"] not in (Stat.DELIVERED, *INTERIM_STATS)
            for r in facts.receipts
        )
        if failed:
            text += f" A failover, since attempt {previous} failed."
        elif "lost" in kinds:
            text += f" A repeat, since attempt {previous} stayed in doubt: the handset may get the message twice."
        elif "throttled" in kinds:
            text += f" A new try, since the carrier kept throttling attempt {previous}."
    return Event(row["at"], "attempt", text)


def _which(facts: Facts, row: Row) -> str:
    parts = next((attempt["parts"] for attempt in facts.attempts if attempt["attempt"] == row["attempt"]), 1)
    return (f"part {row['part']} of " if parts > 1 else "") + f"attempt {row['attempt']}"


def _answer(facts: Facts, row: Row) -> Event:
    which = _which(facts, row)
    after = "" if row["written_at"] is None else f" after {span(row['at'] - row['written_at'])}"
    carrier_id = f"Msg_Id {unsigned(row['carrier_id'] or 0)}"
    match row["kind"]:
        case "accepted":
            text = f"The carrier accepted {which}{after}, as its {carrier_id}."
        case "refused":
            text = f"The carrier refused {which}{after} with result {row['result']} ({result_meaning(row['result'])})."
        case "throttled":
            text = f"The carrier throttled {which} (result 8). That is no failure: we slow down and submit it again."
        case "lost" if row["written_at"] is None:
            text = f"The node stopped before an answer to {which} was stored. It is in doubt: the carrier may have it."
        case "lost":
            text = f"No answer to {which}{after}. It is in doubt: the carrier may have it."
        case "unsent":
            text = f"Nothing was written for {which}, so the carrier does not have it."
        case _:
            text = f"A receipt for this number shows that the carrier did accept {which}, as its {carrier_id}."
    if row["kind"] in ("accepted", "refused") and any(
        other["kind"] == "lost" and _same_part(other, row) and other["at"] <= row["at"] for other in facts.answers
    ):
        text += " This answer came late."
    if row["charged"]:
        text += f" {Yuan(row['charged'])} yuan charged."
    return Event(row["at"], "answer", text)


def _receipt(facts: Facts, snapshot: Snapshot, place: int) -> Event:
    row = facts.receipts[place]
    text = f"Receipt {row['stat']} for {_which(facts, row)} ({stat_meaning(row['stat'])})."
    if any(a["attempt"] == row["attempt"] and a["channel_id"] != row["channel_id"] for a in facts.attempts):
        text += f" It came on the sibling {channel_name(snapshot, row['channel_id'])}."
    if any(a["kind"] == "accepted" and _same_part(a, row) and a["at"] > row["at"] for a in facts.answers):
        text += " It came early, before the answer to the SUBMIT."
    if any(_same_part(other, row) and other["stat"] == row["stat"] for other in facts.receipts[:place]):
        text += " It is a repeat and changed nothing."
    elif facts.outcomes and row["at"] > facts.outcomes[0]["at"]:
        text += " It came late, after the final status, and changed nothing."
    elif any(a["attempt"] > row["attempt"] and a["at"] < row["at"] for a in facts.attempts):
        text += " It came late, after the next attempt had begun."
    return Event(row["at"], "receipt", text)


def _same_part(one: Row, other: Row) -> bool:
    return (one["attempt"], one["part"]) == (other["attempt"], other["part"])


def _remark(snapshot: Snapshot, row: Row) -> Event:
    what = (
        f"Moved to {channel_name(snapshot, row['channel_id'])}"
        if row["kind"] == "moved"
        else f"{row['kind'].capitalize()}:"
    )
    return Event(row["at"], "remark", f"{what} {row['detail'].rstrip('.')}.")


def _outcome(row: Row) -> Event:
    if row["revision"] > 1:
        text = f"Corrected by an operator to {row['status']}"
    else:
        text = _VERDICTS.get(row["status"], row["status"])
    text += f": {row['reason'].rstrip('.')}." if row["reason"] else "."
    text += f" Final status {row['status']}, Stat {row['stat']}."
    if row["move"] and row["amount"]:
        text += f" {Yuan(row['amount'])} yuan {_MOVES[row['move']]}."
    elif row["money"] == "none":
        text += " It costs nothing."
    elif row["money"] == "charged" and row["status"] != "delivered" and row["amount"]:
        text += " The charge stands."
    return Event(row["at"], "outcome", text)


def _delivery(row: Row) -> Event:
    if row["transport"] != "cmpp":
        answer = f"answered {row['result']}" if row["result"] else f"did not take it: {row['error'] or 'kept too long'}"
        more = " No more tries follow." if row["last"] and row["kind"] != "confirmed" else ""
        return Event(
            row["at"], "delivery", f"The receipt was posted (try {row['try']}), and the webhook {answer}.{more}"
        )
    receipt = f"the receipt for Msg_Id {unsigned(row['msg_id'])}"
    where = f" (try {row['try']}" + (")" if row["connection"] is None else f", connection {row['connection']})")
    match row["kind"]:
        case "confirmed":
            return Event(row["at"], "delivery", f"The customer confirmed {receipt}{where}.")
        case "refused":
            text = f"The customer refused {receipt} with result {row['result']}{where}."
        case "throttled":
            text = f"The customer asked us to slow down (result 8) at {receipt}{where}."
        case "unanswered":
            text = f"The customer did not answer {receipt}{where}."
        case _:
            text = f"The customer did not take {receipt} in time."
    return Event(row["at"], "delivery", text + (" No more tries follow." if row["last"] else ""))
