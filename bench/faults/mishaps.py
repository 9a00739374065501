"""The faults. Those that hold the same turn come one after another, and all others overlap as they happen to."""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from random import Random
from time import time
from typing import NamedTuple

import trio
from trio.to_thread import run_sync

from bench.faults.peers import Client, WatchedCarrier
from bench.faults.record import Record
from bench.faults.victim import Victim

DATABASE_PATIENCE = 6  # seconds for which the server keeps a silent node's session


@dataclass
class Stage:
    engine: Victim
    carriers: list[WatchedCarrier]
    clients: list[Client]
    record: Record
    turns: defaultdict[str, trio.Semaphore] = field(default_factory=lambda: defaultdict(lambda: trio.Semaphore(1)))
    done: Counter[str] = field(default_factory=Counter)

    def new_break(self, kind: str, carriers: list[WatchedCarrier]) -> str:
        name = f"{kind} {len(self.record.breaks) + 1}"
        self.record.breaks.append(name)
        for carrier in carriers:
            carrier.blame(name)
        return name


async def kill_engine(stage: Stage, chance: Random) -> None:
    stage.new_break("crash", stage.carriers)
    stage.engine.service.kill()
    await run_sync(stage.engine.start)


async def kill_postgres(stage: Stage, chance: Random) -> None:
    await run_sync(stage.engine.kill_postgres)
    await trio.sleep(0.2)  # for the engine to notice
    await run_sync(stage.engine.wait_until_ready)


async def kill_both(stage: Stage, chance: Random) -> None:
    """The engine dies holding answers that it could not store."""
    crash = stage.new_break("crash", stage.carriers)
    await run_sync(stage.engine.kill_postgres)
    await trio.sleep(chance.uniform(0, 0.5))
    for carrier in stage.carriers:
        carrier.blame(crash)
    stage.engine.service.kill()
    await run_sync(stage.engine.start)


async def restart(stage: Stage, chance: Random) -> None:
    if status := await run_sync(stage.engine.service.stop):
        raise stage.engine.service.error(f"answered SIGTERM with exit status {status}")
    await run_sync(stage.engine.start)


async def freeze(stage: Stage, chance: Random) -> None:
    """Every fourth one, from the first, lasts until the database has dropped the node's session and locks."""
    process = stage.engine.service.process
    process.suspend()
    try:
        await trio.sleep(chance.uniform(0.3, 2.5) if stage.done["freeze"] % 4 else DATABASE_PATIENCE + 0.5)
    finally:
        stage.record.thaws.append(time())
        process.resume()
    await run_sync(stage.engine.wait_until_ready)


async def fill_disk(stage: Stage, chance: Random) -> None:
    engine = stage.engine
    complaints = engine.times_out_of_space()
    await run_sync(engine.disk.fill)
    try:
        with trio.move_on_after(30) as waiting:
            while engine.times_out_of_space() == complaints:  # the files may have room inside them for a while
                await trio.sleep(0.1)
                engine.disk.top_up()
        if waiting.cancelled_caught:
            raise engine.service.error("never ran into the full disk")
        await trio.sleep(chance.uniform(0.2, 1.5))
    finally:
        engine.disk.free()
    await run_sync(engine.wait_until_ready)


async def cut_carrier(stage: Stage, chance: Random) -> None:
    """The carrier's last answers never leave it, though it sends those messages on and reports on them."""
    carrier = chance.choice(stage.carriers)
    carrier.hold_answers()
    await trio.sleep(chance.uniform(0, 0.05))
    stage.new_break("cut", [carrier])
    carrier.cut_links()
    carrier.release_answers()


async def silence_carrier(stage: Stage, chance: Random) -> None:
    behaviour = chance.choice(stage.carriers).behaviour
    behaviour.silent = True
    await trio.sleep(chance.uniform(0.2, 2.5))
    behaviour.silent = False


async def throttle_carrier(stage: Stage, chance: Random) -> None:
    behaviour = chance.choice(stage.carriers).behaviour
    behaviour.rate_limit = chance.choice((10, 100, 500))
    await trio.sleep(chance.uniform(0.3, 2))
    behaviour.rate_limit = 0


async def cut_customer(stage: Stage, chance: Random) -> None:
    chance.choice(stage.clients).cut_links()


async def send_customer_away(stage: Stage, chance: Random) -> None:
    client = chance.choice(stage.clients)
    client.is_absent = True
    client.cut_links()
    await trio.sleep(chance.uniform(1, 4))
    client.is_absent = False


class Kind(NamedTuple):
    act: Callable[[Stage, Random], Awaitable[None]]
    turn: str
    weight: int  # those that stop all traffic for seconds are rarer


KINDS = {
    "kill-engine": Kind(kill_engine, "engine", 4),
    "kill-postgres": Kind(kill_postgres, "engine", 3),
    "kill-both": Kind(kill_both, "engine", 1),
    "restart": Kind(restart, "engine", 2),
    "freeze": Kind(freeze, "engine", 2),
    "full-disk": Kind(fill_disk, "engine", 2),
    "cut-carrier": Kind(cut_carrier, "cut", 8),
    "silent-carrier": Kind(silence_carrier, "silence", 3),
    "throttling-carrier": Kind(throttle_carrier, "throttle", 4),
    "cut-customer": Kind(cut_customer, "cut", 7),
    "absent-customer": Kind(send_customer_away, "absence", 4),
}


def draw(kinds: list[str], count: int, chance: Random) -> list[str]:
    """Each kind once, as far as the count goes, and the rest by weight, in any order."""
    drawn = kinds[:count] + chance.choices(kinds, [KINDS[kind].weight for kind in kinds], k=max(count - len(kinds), 0))
    chance.shuffle(drawn)
    return drawn
