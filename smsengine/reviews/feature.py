"""Reviews and files in a running node: holding messages, passing decisions on, and sweeping the file store."""

import time
from collections.abc import Iterator

import structlog
import trio
from prometheus_client.core import Metric

from smsengine import clock
from smsengine.config import Config
from smsengine.files import service as files
from smsengine.files import sweep
from smsengine.files.store import StoreError, open_store
from smsengine.gauges import counter, gauge
from smsengine.reviews import holding
from smsengine.reviews.records import QUEUES, Q
from smsengine.sending.batch import Batch
from smsengine.sending.engine import Engine
from smsengine.sending.feature import Feature
from smsengine.storage.secrets import Vault

log = structlog.get_logger()

POLL_SECONDS = 1  # for decisions made on another node
COUNT_SECONDS = 15
SWEEP_SECONDS = 600
ORPHAN_ROUNDS = 36  # finding orphans lists the whole store, so only one sweep in so many does


class Reviews(Feature):
    def __init__(self, engine: Engine, config: Config, vault: Vault) -> None:
        super().__init__(engine, config, vault)
        self._decided = trio.Event()
        self._held = self._stored_bytes = 0
        self._queues: dict[str, tuple[int, float]] = {}  # how many wait, and since when

    def fill(self, batch: Batch, start_work: bool) -> None:
        if batch.held:
            batch.statements.append((Q.hold, {"texts": holding.by_text(batch.held), "at": batch.now}))

    def committed(self, batch: Batch) -> None:
        self._held += len(batch.held)

    def wake(self) -> None:
        """A decision has been committed."""
        self._decided.set()

    async def run(self) -> None:
        while True:
            await self.count()
            await trio.sleep(COUNT_SECONDS)

    async def count(self) -> None:
        database = self.engine.database
        self._queues = {kind: (count, since) for kind, count, since in await database.fetch(Q.queues)}
        self._stored_bytes = await database.fetchval(files.Q.stored_bytes)

    async def lead(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._settle)
            nursery.start_soon(self._withdraw_empty_groups)
            nursery.start_soon(self._sweep)

    async def _withdraw_empty_groups(self) -> None:
        while True:
            await trio.sleep(COUNT_SECONDS)
            await self.engine.database.execute(Q.withdraw_empty_groups, now=clock.now())

    async def _settle(self) -> None:
        while True:
            self._decided = trio.Event()
            while await holding.settle(self.engine.database, clock.now()):
                self.engine.journal.poll_soon()
                await trio.sleep(0.05)
            with trio.move_on_after(POLL_SECONDS):
                await self._decided.wait()

    async def _sweep(self) -> None:
        store, rounds = open_store(self.config), 0
        while True:
            try:
                await sweep.sweep_expired(self.engine.database, store)
                if rounds % ORPHAN_ROUNDS == 1:
                    await sweep.sweep_orphans(self.engine.database, store)
            except StoreError as error:  # which must not hold up decisions
                log.warning("files could not be swept", error=error)
            rounds += 1
            await trio.sleep(SWEEP_SECONDS)

    def collect(self) -> Iterator[Metric]:
        now = time.time()
        queues = {kind: self._queues.get(kind, (0, now)) for kind in QUEUES}
        waiting = {kind: count for kind, (count, _) in queues.items()}
        ages = {kind: max(now - since, 0) for kind, (_, since) in queues.items()}
        yield gauge("reviews_pending", "Reviews that wait for a decision", waiting, "kind")
        yield gauge("review_age_seconds", "How long the oldest of them has waited", ages, "kind")
        yield counter("messages_held", "Messages held for review by this node", self._held)
        yield gauge("file_bytes", "The size of all stored files", self._stored_bytes)
