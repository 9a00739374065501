"""How a channel stands this instant, read from the node's memory."""

from datetime import datetime
from time import monotonic

from msgspec import Struct

from smsengine import clock
from smsengine.channels.pool import Running
from smsengine.sending.outlets import Outlets


class Link(Struct):
    peer: str
    since: datetime
    unanswered: int  # the places of its window that are taken
    overdue: int  # those of them whose answer is late
    is_closing: bool


class Failure(Struct):
    kind: str  # auth_failed, connect_timeout, network_error, protocol_error, heartbeat_timeout, vendor_error
    error: str
    retry_at: datetime  # for a vendor's error, when it was


class Standing(Struct):
    state: str  # online, connecting, throttled, or what `channel_states` calls a hindrance
    down_since: datetime | None = None
    links: tuple[Link, ...] = ()
    breaker: str | None = None  # why it has tripped: failures, silence
    round_trip_millis: int | None = None
    reconnects: int = 0
    failure: Failure | None = None  # of a link that has not come back yet


def standing(channel: Running | None, outlets: Outlets, is_enabled: bool) -> Standing:
    """`is_enabled` is what the database says, which the node follows a moment later."""
    if channel is None or not is_enabled or not channel.settings.active:
        return Standing("connecting" if is_enabled else "disabled")
    hindrance, since = outlets.down.get(channel.settings.id, (None, None))
    state = channel.hindrance() or (hindrance if hindrance == "daily_limit" else None)
    failure = channel.failure and Failure(*channel.failure[:2], clock.in_beijing(channel.failure[2]))
    if state == "offline" and not failure:
        state = "connecting"
    down_for = None if since is None or not state else int((monotonic() - since) * clock.SECOND)
    return Standing(
        state=state or ("throttled" if channel.is_throttled else "online"),
        down_since=None if down_for is None else clock.in_beijing(clock.now() - down_for),
        links=tuple(
            Link(link.peer, clock.in_beijing(link.dialled_at), len(link.unanswered), link.overdue, link.is_retiring)
            for link in sorted(channel.links, key=lambda link: link.dialled_at)
        ),
        breaker=channel.breaker.cause,
        round_trip_millis=channel.round_trip if channel.answers["accepted"] else None,
        reconnects=channel.reconnects,
        failure=failure,
    )
