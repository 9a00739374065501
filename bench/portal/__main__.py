"""Time every page and export of both portals on a generated platform, while the engine carries traffic.

Exits 1 on a missed target, and 2 if a measurement could not be made. Run it on a quiet machine. A million messages take
about 2 GB of disk.
"""

import contextlib
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from time import perf_counter

import click

from bench.harness.engine import CARRIER_LINKS, Engine, setup_text
from bench.harness.load import Driver, Load, Result
from bench.harness.processes import BenchError
from bench.harness.verdict import Figure, Sections, conclude
from bench.portal.business import give_business
from bench.portal.cases import Case, prepare
from bench.portal.visitor import LIST_MS, Visitor, p95
from smsengine import bridge

DETAIL_MS = 100
SUBMIT_MS = 50
LOAD = Load(rate=2000, seconds=10)  # repeated for as long as the visitor goes on


def under_load(engine: Engine, visitor: Visitor, steps: Generator[None, None, None], longest: float) -> list[Result]:
    """Take every step, and begin none in the last `longest` seconds of a load."""
    loads, has_more = [], True
    with contextlib.closing(steps):
        while has_more:
            load, has_more = _one_load(engine, steps, LOAD.seconds - longest)
            visitor.hang_up()
            loads.append(load)
            click.echo(f"p99 to SUBMIT_RESP {load.p99_ms:.1f} ms", err=True)
    return loads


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
        Figure(f"p99 ms to SUBMIT_RESP, in the first of {len(loads)} loads", loads[0].p99_ms, "under", SUBMIT_MS),
        Figure("in the worst", max(load.p99_ms for load in loads), "under", SUBMIT_MS),
        Figure("messages a second, in the slowest", min(load.rate for load in loads), "at least", LOAD.rate * 0.98),
        Figure("messages lost or repeated", sum(sum(load.faults.values()) for load in loads), "exactly", 0),
    ]


def judge_pages(visitor: Visitor, cases: list[Case]) -> Sections:
    def figure(case: Case) -> Figure:
        note = f" (status {visitor.refused[case.name]})" if case.name in visitor.refused else ""
        note += " (in steps)" * (case.name in visitor.stopped_early)
        target = DETAIL_MS if case.is_detail else LIST_MS
        return Figure(case.name + note, p95(visitor.millis[case.name]), "at most", target)

    cases = sorted(cases, key=lambda case: case.name)
    (_, loading), *firsts = visitor.first_millis.items()
    slowest, millis = max(firsts, key=lambda first: first[1], default=("none", 0))
    return {
        "Lists, filters and forms: ms at p95": [figure(case) for case in cases if not case.is_detail],
        "Details: ms at p95": [figure(case) for case in cases if case.is_detail],
        "The pages": [
            Figure("cases", len(cases)),
            Figure("the median case: ms at p95", median(map(p95, visitor.millis.values()))),
            Figure("the node's first page: ms", loading),
            Figure(f"the slowest other asked for the first time, {slowest}: ms", millis),
            Figure("searches that answer in steps, offering to go on", len(visitor.stopped_early)),
            *(Figure(f"{name} has no rows", 0) for name, has_rows in visitor.filled.items() if not has_rows),
        ],
    }


def judge_exports(visitor: Visitor) -> Sections:
    exports = sorted(visitor.exports.items())
    return {
        "Exports: rows a second": [
            Figure(f"{name}, over {rows:,}", rows / seconds)
            for name, taken in exports
            for rows, seconds in taken.seconds.items()
        ],
        "Exports: ms to the first row": [Figure(name, taken.first_row_ms) for name, taken in exports],
        "Exports: the node's memory": [
            Figure("the most that one added: MB", max(taken.grown_bytes for _, taken in exports) / 2**20)
        ],
    }


def measure(messages: int, applications: int, rounds: int, rows: int, keep: Path | None, only: str) -> Sections:
    with Engine() as engine:
        give_business(engine, messages, applications, keep)
        engine.apply(setup_text(engine.ports.carrier))
        engine.start()
        sessions, cases, exports = bridge.run(prepare, engine)
        cases = [case for case in cases if only in case.name and rounds]
        exports = {name: url for name, url in exports.items() if only in name and rows}
        if not cases and not exports:
            raise BenchError(f"there is nothing to time whose name has {only!r}")
        visitor, sections = Visitor(engine.web_port, *sessions), {}
        if cases:
            loads = under_load(engine, visitor, visitor.browse(cases, rounds), 0)
            sections |= judge_pages(visitor, cases) | {"The engine beside the pages": judge_traffic(loads)}
        if exports:
            loads = under_load(engine, visitor, visitor.export(exports, rows, engine.service.process), 2)
            sections |= judge_exports(visitor) | {"The engine beside the exports": judge_traffic(loads)}
        return sections | {
            "In all": [
                Figure("requests that were not answered with 200", len(visitor.refused), "exactly", 0),
                Figure("the node's peak memory: MB", engine.service.peak_rss_bytes() / 2**20),
            ]
        }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--messages", default=500_000, type=click.IntRange(10_000, 100_000_000), help="Over a month.")
@click.option("--applications", default=1000, type=click.IntRange(20, 10_000), help="With 20 templates each.")
@click.option("--rounds", default=3, type=click.IntRange(0, 1000), help="Of the pages. Under 19, p95 is the slowest.")
@click.option("--rows", default=100_000, type=click.IntRange(0, 10**8), help="The most to read of each export.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep the platform here, or reuse it.")
@click.option("--only", default="", metavar="TEXT", help="Time only what has this in its name.")
@click.option("--json", "as_json", is_flag=True)
def main(messages: int, applications: int, rounds: int, rows: int, keep: Path | None, only: str, as_json: bool) -> None:
    conclude(lambda: measure(messages, applications, rounds, rows, keep, only), as_json)


if __name__ == "__main__":
    main()
