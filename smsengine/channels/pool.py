"""Keeps the running channels in step with the configuration, and publishes how they stand."""

import contextlib
from time import monotonic

import trio

from smsengine import clock
from smsengine.channels.cmpp import CmppChannel
from smsengine.channels.cmpp_link import keep_connected
from smsengine.channels.cmpp_reports import Reports
from smsengine.sending.engine import Engine
from smsengine.sending.journal import NODE
from smsengine.sending.snapshot import Channel
from smsengine.storage.database import AWAY
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)

TICK_SECONDS = 0.1
_LAST_ANSWERS_SECONDS = 0.5  # how long links that a change has outdated may take to finish


def _dialling(channel: Channel) -> object:
    """The settings that a link is made with. When they change, the links are made anew."""
    where = channel.host, channel.port, channel.version, channel.connections, channel.reconnect_seconds
    return channel.active and (where, channel.account, channel.password, channel.pad_account)


class Channels:
    def __init__(self, engine: Engine) -> None:
        self.running: dict[int, CmppChannel] = {}
        self._engine = engine
        self._reports = Reports(engine)

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._publish)
            for known in self.running.values():  # after a failure, which ended their links
                nursery.start_soon(self._connect, known)
            while True:
                for channel_id in self._engine.ownership.owned:
                    settings = self._engine.router.snapshot.channels[channel_id]
                    if (channel := self.running.get(channel_id)) is None:
                        channel = self.running[channel_id] = CmppChannel(self._engine, self._reports, settings)
                        self._engine.outlets.by_id[channel_id] = channel
                        nursery.start_soon(self._connect, channel)
                    channel.tick()
                await trio.sleep(TICK_SECONDS)

    def configure(self) -> None:
        for channel_id, channel in self.running.items():
            if (settings := self._engine.router.snapshot.channels[channel_id]) != channel.settings:
                channel.configure(settings)

    async def drain(self) -> None:
        """Send no more, and wait for the answers to what has gone out."""
        self._engine.dispatcher.is_stopping = True
        await self._engine.journal.flush()
        while busy := [channel for channel in self.running.values() if channel.is_busy]:
            for channel in busy:
                channel.give_back()
            await trio.sleep(0.01)

    async def _connect(self, channel: CmppChannel) -> None:
        while True:
            dialling = _dialling(channel.settings)
            async with trio.open_nursery() as links:
                for _ in range(channel.settings.connections if dialling else 0):
                    links.start_soon(keep_connected, channel)
                while _dialling(channel.settings) == dialling:  # noqa: ASYNC110 (a change is rare, and this is cheap)
                    await trio.sleep(TICK_SECONDS)
                with trio.move_on_after(_LAST_ANSWERS_SECONDS):
                    while channel.retire_links():  # noqa: ASYNC110
                        await trio.sleep(0.01)
                links.cancel_scope.cancel()

    async def _publish(self) -> None:
        published: dict[int, tuple[object, ...]] = {}
        hindrances: dict[int, str | None] = {}
        while True:
            await trio.sleep(2 * TICK_SECONDS)
            for channel_id, channel in list(self.running.items()):
                hindrance, since = self._engine.outlets.down.get(channel_id, (None, 0.0))
                if hindrance != hindrances.get(channel_id) and "tripped" in (hindrance, hindrances.get(channel_id)):
                    event = "breaker tripped" if hindrance == "tripped" else "breaker lets traffic through"
                    self._engine.log.note(event, level="warning", channel_id=channel_id, cause=channel.breaker.cause)
                hindrances[channel_id] = hindrance
                kind, error, retry_at = channel.failure or (None, None, None)
                shown = hindrance or ("throttled" if channel.is_throttled else None)
                state = len(channel.links), shown, channel.reconnects, retry_at, kind, error
                if state != published.get(channel_id):
                    since_at = hindrance and clock.now() - int((monotonic() - since) * clock.SECOND)
                    with contextlib.suppress(*AWAY):
                        await self._engine.database.execute(Q.save_state, channel_id, NODE, since_at, *state)
                        published[channel_id] = state
