"""Steady traffic while something else is timed, and what that does to it."""

import contextlib
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

from bench.harness.engine import CARRIER_LINKS, Engine
from bench.harness.load import Driver, Load, Result
from bench.harness.verdict import Figure

SUBMIT_MS = 50
LOAD = Load(rate=2000, seconds=10)


def under_load(engine: Engine, steps: Generator[None, None, None], longest: float = 0) -> Iterator[Result]:
    """One load after another until every step is taken. None begins in the last `longest` seconds of a load."""
    has_more = True
    with contextlib.closing(steps):
        while has_more:
            load, has_more = _one_load(engine, steps, LOAD.seconds - longest)
            yield load


def _one_load(engine: Engine, steps: Iterator[None], seconds: float) -> tuple[Result, bool]:
    """Also returns whether any steps are left."""
    sending = threading.Event()

    def note_first_submit() -> dict[str, float]:
        sending.set()
        return {}

    with Driver(LOAD, engine.ports, CARRIER_LINKS) as driver, ThreadPoolExecutor(1) as thread:
        running = thread.submit(driver.run, note_first_submit)
        running.add_done_callback(lambda _: sending.set())
        sending.wait()
        end = perf_counter() + seconds
        has_more = any(perf_counter() > end for _ in steps)
        return running.result(), has_more


def judge_traffic(loads: list[Result]) -> list[Figure]:
    return [
        Figure(f"p99 ms to SUBMIT_RESP, in the first of {len(loads)} loads of {LOAD.seconds:g} s", loads[0].p99_ms),
        Figure("p99 ms to SUBMIT_RESP, in the worst", max(load.p99_ms for load in loads), "under", SUBMIT_MS),
        Figure("messages a second, in the slowest", min(load.rate for load in loads), "at least", LOAD.rate * 0.98),
        Figure("messages lost or repeated", sum(sum(load.faults.values()) for load in loads), "exactly", 0),
    ]
