"""The task that turns stored packets into matched uplinks and deliveries."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Final
from uuid import UUID

import structlog
import trio
from msgspec.structs import astuple

from smsengine import clock
from smsengine.messages.deliveries import owe
from smsengine.protection.opt_outs import note_replies
from smsengine.protection.rules import Rules
from smsengine.sending.snapshot import Snapshot
from smsengine.storage.database import AWAY, Database, Db
from smsengine.storage.system_log import SystemLog
from smsengine.uplinks.joining import Part, gather, join
from smsengine.uplinks.matching import Directory
from smsengine.uplinks.service import Q, recent_traffic
from smsengine.uplinks.uplink import Uplink, packets

log = structlog.get_logger()

BATCH: Final = 250  # small enough that working through one does not hold up the sending path
SPACING_SECONDS: Final = 0.1  # after a batch that was not full: each costs a commit, and a poll of the journal
PATIENCE: Final = 10 * clock.MINUTE  # for the rest of a long message
MEMORY: Final = 72 * clock.HOUR  # of packets, to know their repeats


class Uplinks:
    def __init__(
        self,
        database: Database,
        snapshot: Callable[[], Snapshot],
        system_log: SystemLog,
        on_owed: Callable[[], None],
        patience: int = PATIENCE,
    ) -> None:
        self._database = database
        self._snapshot = snapshot
        self._system_log = system_log
        self._on_owed = on_owed
        self._patience = patience
        self._woken = trio.Event()
        self._directory: Directory | None = None

    def wake(self) -> None:
        """Call after a commit that added to `uplink_parts`."""
        self._woken.set()

    async def run(self) -> None:
        pause, back_at = 0.0, clock.now()
        while True:
            self._woken = trio.Event()
            try:
                seconds = await self._catch_up(back_at)
            except AWAY as error:
                if not pause:
                    log.warning("uplinks wait for the database", error=error)
                pause = min(pause * 2 or 0.05, 2)
                await trio.sleep(pause)
                back_at = clock.now()
                continue
            pause = 0.0
            with trio.move_on_after(seconds):
                await self._woken.wait()

    async def _catch_up(self, back_at: int) -> float:
        """Do all that is due. Returns the seconds until the next deadline."""
        # While we were away the carrier could deliver nothing, so it gets time to bring the missing parts.
        grace_ends = back_at + min(self._patience, clock.MINUTE)
        while True:
            arrived, oldest = await self._database.fetchrow(Q.work, limit=BATCH)
            if arrived:
                await self._settle(arrived)
            if len(arrived) == BATCH:
                continue
            if arrived:
                await trio.sleep(SPACING_SECONDS)
            if oldest is not None and (left := max(oldest + self._patience, grace_ends) - clock.now()) <= 0:
                before = clock.now() - self._patience
                await self._settle(await self._database.fetchval(Q.overdue, before=before, limit=BATCH))
            elif not arrived:
                return math.inf if oldest is None else left / clock.SECOND

    async def _settle(self, ids: list[int]) -> None:
        """A batch that fails is halved, until the culprit alone is set aside."""
        try:
            async with self._database.transaction() as db:
                uplinks, repeats = await self._work(db, ids)
        except AWAY:
            raise
        except Exception as error:
            if len(ids) > 1:
                await self._settle(ids[: len(ids) // 2])
                await self._settle(ids[len(ids) // 2 :])
            else:
                await self._database.execute(
                    Q.set_aside, ids=ids, fault=f"it could not be processed: {type(error).__name__}"
                )
                self._system_log.note("uplink set aside", level="error", uplink=ids, error=error)
            return
        for part in repeats:
            self._system_log.note("repeated uplink dropped", channel_id=part.channel_id, address=part.address)
        for uplink in uplinks:
            if uplink.application_id is None:
                self._system_log.note(f"uplink {uplink.status}", channel_id=uplink.channel_id, uplink=uplink.id)
        if uplinks:  # even one that is nobody's may be an opt-out, which the node must learn of at once
            self._on_owed()

    async def _work(self, db: Db, ids: list[int]) -> tuple[list[Uplink], list[Part]]:
        """Handle these new packets or overdue fragments. Returns the uplinks made and the repeats dropped."""
        snapshot = self._snapshot()
        if self._directory is None or self._directory.snapshot is not snapshot:
            self._directory = Directory(snapshot)
        directory = self._directory

        await db.execute(Q.take_turn)
        arrived = [Part(*row) for row in await db.fetch(Q.take_parts, ids=ids)]
        fresh = set(
            await db.fetchval(
                Q.remember,
                ids=[part.id for part in arrived],
                fingerprints=[part.fingerprint(directory.gateway(part.channel_id)) for part in arrived],
                before=clock.now() - MEMORY,
            )
        )
        uplinks = [join([part]) for part in arrived if part.id in fresh and not part.place]
        pieces = [part for part in arrived if part.id in fresh and part.place]
        overdue = set(ids).difference(part.id for part in arrived)
        if pieces or overdue:
            uplinks += await _join_long(db, directory, pieces, overdue)

        if uplinks:
            uplinks.sort(key=lambda uplink: uplink.id)
            owed = []
            for uplink, traffic in zip(uplinks, await recent_traffic(db, uplinks), strict=True):
                directory.match(uplink, traffic)
                if uplink.application_id is not None:
                    owed += packets(uplink, snapshot.applications[uplink.application_id])
            await db.copy_records("uplinks", Uplink.__struct_fields__, map(astuple, uplinks))
            await owe(db, owed)
            await note_replies(db, uplinks, snapshot.piece(Rules).opt_out_words)
        return uplinks, [part for part in arrived if part.id not in fresh]


async def _join_long(db: Db, directory: Directory, pieces: list[Part], overdue: set[int]) -> list[Uplink]:
    """Put new parts with those that wait, give up on the overdue, and store what must wait on."""
    wholes: dict[UUID, list[Part]] = defaultdict(list)
    for part in pieces:
        wholes[part.whole(directory.gateway(part.channel_id))].append(part)
    for *columns, whole in await db.fetch(Q.take_fragments, wholes=list(wholes), ids=list(overdue)):
        wholes[whole].append(Part(*columns))
    uplinks, fragments = [], []
    for whole, parts in wholes.items():
        done, waiting = gather(parts)
        uplinks += done
        if any(part.id in overdue for part in waiting):
            uplinks.append(join(waiting))
        else:
            fragments += [(*astuple(part)[:9], whole) for part in waiting]
    if fragments:
        await db.copy_records("uplink_fragments", (*Part.__struct_fields__[:9], "whole"), fragments)
    return uplinks
