"""What a message waits for, and what its customer is still owed."""

from collections.abc import Iterator
from typing import Final

from smsengine import clock
from smsengine.cmpp.stamps import unsigned
from smsengine.messages.facts import Facts, Q, channel_name
from smsengine.messages.timeline import late_success
from smsengine.messages.wording import counted, when
from smsengine.sending.ids import moment_of
from smsengine.sending.message import Stat
from smsengine.sending.snapshot import Application, Channel, Snapshot
from smsengine.storage.database import Db, Row

MAX_AHEAD: Final = 10_000
NO_NODE: Final = "No node is running, so nothing moves until `smsengine serve` starts."


async def outlook(db: Db, facts: Facts, snapshot: Snapshot, node_running: bool) -> list[str]:
    """Sentences about the present and what comes next. None if the story is over."""
    message, state = facts.message, facts.outbox
    application = snapshot.applications.get(message.application_id)
    lines = []
    if state and state["step"] == "waiting":
        lines += await _queued(db, facts, snapshot, node_running)
    elif state:
        lines += _under_way(facts, snapshot)
        for row in await db.fetch(Q.strays, address=message.address, since=moment_of(message.id)):
            lines.append(
                f"A receipt {row['stat']} for this number, with Msg_Id {unsigned(row['carrier_id'])}, came on "
                f"{channel_name(snapshot, row['channel_id'])} at {when(row['at'])} and is matched to no message so far."
            )
    elif not facts.outcomes:
        lines.append("It is neither open nor closed, which must never be. Run `smsengine check`.")
    elif late_success(facts, snapshot):
        lines.append(
            "The carrier reported success after the message had failed, which changed nothing. If the carrier is "
            f'right, run: smsengine messages correct {message.id} delivered --reason "..."'
        )
    for row in facts.inbox:
        lines.append(f"A request to {row['action'].replace('_', ' ')} waits for the node: {row['reason']}.")
    lines += _owed(facts, application)
    if not node_running and (state or facts.inbox or facts.deliveries):
        lines.append(NO_NODE)
    return lines


def _under_way(facts: Facts, snapshot: Snapshot) -> Iterator[str]:
    state, message = facts.outbox, facts.message
    channel, due = channel_name(snapshot, state["channel_id"]), when(state["due_at"])
    match state["step"]:
        case "scheduled" if state["attempt"]:
            yield f"The carrier of {channel} kept throttling it, so it rests until {due} and then queues again."
        case "scheduled":
            yield f"It waits for its scheduled time, {when(message.send_at)}."
        case "sending":
            yield f"It waits for {channel} to answer its SUBMIT{_parts(facts, 'unanswered')}."
        case "doubt":
            yield f"It is in doubt, and waits until {due} for a late answer or a receipt from {channel}."
            yield _no_repeat(facts) or "Then it is sent once more."
        case "sent":
            if state["unanswered"]:
                yield "It is in doubt: the carrier never answered its SUBMIT."
                yield _no_repeat(facts) or "It is not repeated."
            yield f"It waits for a final receipt{_parts(facts, 'undelivered')} from {channel}, and times out at {due}."
        case "parked":
            yield (
                f"It is parked: {state['reason']}. Its time runs out at {due}. "
                f"Once the cause is fixed, run: smsengine messages requeue {message.id}"
            )


def _no_repeat(facts: Facts) -> str | None:
    if facts.message.message_class == "marketing":
        return "It is not repeated, since marketing never is."
    if facts.outbox["doubted"] not in (0, facts.outbox["attempt"]):
        return "It is not repeated a second time."
    if facts.message.expires_at <= (facts.outbox["due_at"] if facts.outbox["step"] == "doubt" else clock.now()):
        return "It is not repeated, since its validity ends first."
    return None


def _parts(facts: Facts, column: str) -> str:
    if not facts.attempts or (total := facts.attempts[-1]["parts"]) == 1:
        return ""
    return f" for {facts.outbox[column].bit_count()} of {total} parts"


async def _queued(db: Db, facts: Facts, snapshot: Snapshot, node_running: bool) -> list[str]:
    message, channel_id = facts.message, facts.outbox["channel_id"]
    application, channel = snapshot.applications.get(message.application_id), snapshot.channels.get(channel_id)
    lane = {"channel_id": channel_id, "priority": message.priority, "application_id": message.application_id}
    ahead = await db.fetchval(Q.ahead, id=message.id, limit=MAX_AHEAD, **lane)
    place = "first of its application's messages"
    if ahead:
        place = f"behind {'at least ' if ahead == MAX_AHEAD else ''}{counted(ahead, 'message')} of its application"
    lines = [f"It waits in the queue of {channel_name(snapshot, channel_id)}, {place}."]
    if channel is None or not channel.active:
        lines.append("The channel is disabled.")
    elif node_running:  # otherwise the state is what the last node left behind
        lines += _hindrance(await db.fetchrow(Q.channel_state, channel_id=channel_id), channel)
    if snapshot.normal_paused and not message.priority:
        lines.append("Normal traffic is paused: only priority messages are sent.")
    if application is None or not application.active:
        lines.append("Its application is suspended.")
    elif not application.tenant.active:
        lines.append("Its tenant is suspended.")
    if application and channel and len(lines) == 1:
        rates = {
            "the channel": channel.rate,
            "the application": application.rate,
            "the tenant": application.tenant.rate,
        }
        rate, whose = min((rate, whose) for whose, rate in rates.items() if rate)
        lines.append(f"The pace is set by {whose}: {counted(rate, 'part')} a second. Applications take turns.")
    state = facts.outbox
    if state["status"] == "unknown":
        end = "stays in doubt"
    else:
        end = f"ends as failed ({state['stat']})" if state["stat"] else "expires"
    return [*lines, f"Unless it is sent by {when(state['due_at'])}, it {end}."]


def _hindrance(state: Row, channel: Channel) -> Iterator[str]:
    if state is None:
        yield "The channel has not connected yet."
        return
    since = f" since {when(state['since'])}" if state["since"] else ""
    match state["hindrance"]:
        case "offline":
            yield f"The channel has been offline{since}" + (f" ({state['error']})." if state["error"] else ".")
            if state["retry_at"]:
                yield f"The next try to connect is at {when(state['retry_at'])}."
        case "stalled":
            yield f"The channel has been stalled{since}: it is connected, but the carrier does not answer."
        case "tripped":
            rest = channel.breaker_rest_seconds
            yield f"The channel's circuit breaker has been open{since}. It probes after a rest of {rest:g} s."
        case "throttled":
            yield f"The carrier has been throttling the channel{since}, so it sends below its rate."
        case "daily_limit":
            midnight = when(clock.start_of(clock.day_of(clock.now()) + 1))
            limit = f" of {counted(channel.daily_limit, 'part')}" if channel.daily_limit else ""
            yield f"The channel has reached its daily limit{limit}, which starts afresh at {midnight}."
        case "disabled":
            yield "The channel is disabled."


def _owed(facts: Facts, application: Application | None) -> Iterator[str]:
    for row in facts.deliveries:
        if row["due_at"] and row["due_at"] > clock.now():
            why = f"after {counted(row['tries'], 'failed attempt')} the next is due at {when(row['due_at'])}"
        elif row["transport"] != "cmpp":
            is_set = application and application.http and row["transport"] in application.http.webhooks
            why = "it waits for its turn" if is_set else "the webhook is switched off"
        elif application is None or not (application.active and application.tenant.active):
            why = "the application cannot log in while it or its tenant is suspended"
        elif not application.cmpp_enabled:
            why = "the application's CMPP access is switched off"
        else:
            why = "it waits for the customer to be connected and to confirm it"
        where = f"for Msg_Id {unsigned(row['msg_id'])}" if row["transport"] == "cmpp" else "by webhook"
        yield f"The customer is owed the receipt {row['stat']} {where}: {why}."
    tried = facts.delivery_attempts
    given_up = {row["msg_id"] for row in tried} - {row["msg_id"] for row in tried if row["kind"] == "confirmed"}
    if given_up - {row["msg_id"] for row in facts.deliveries}:
        yield f"The customer never confirmed its receipt. To try again: smsengine messages resend {facts.message.id}"
    if facts.outcomes and facts.outcomes[0]["stat"] == Stat.DAILY_LIMIT:
        yield "The customer was answered with result 8, and is sent no receipt."
    elif not (facts.message.receipts or (application and application.http)):
        yield "The customer is sent no receipt for it."
