"""Time every list, filter and detail of the operator portal on a long history, while the engine carries traffic.

One logged-in operator asks for page after page without a pause. Exits 1 on a missed target, and 2 if a measurement
could not be made. Run it on a quiet machine. A million messages take about 1.5 GB of disk.
"""

import contextlib
import json
import math
import secrets
import shutil
import threading
from collections import defaultdict
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from time import perf_counter

import click

from bench import history
from bench.harness.engine import CARRIER_LINKS, Engine, setup_text
from bench.harness.load import Driver, Load, Result
from bench.harness.processes import LOOPBACK, BenchError
from bench.harness.verdict import Figure, Sections, conclude
from bench.portal_cases import Case, find_cases
from smsengine import bridge
from smsengine.access import sessions, users
from smsengine.config import Config
from smsengine.storage.database import open_database

LIST_MS = 200
DETAIL_MS = 100
SUBMIT_MS = 50
LOAD = Load(rate=2000, seconds=20)  # repeated for as long as the browsing lasts


class Operator:
    def __init__(self, port: int, session: str) -> None:
        self.millis: dict[str, list[float]] = defaultdict(list)  # by case
        self.first_millis: list[float] = []
        self.loading_millis: list[float] = []
        self.refused: dict[str, int] = {}
        self.stopped_early: list[str] = []
        self._connection = HTTPConnection(LOOPBACK, port, timeout=60)
        self._headers = {"Cookie": f"sms_admin={session}", "Accept-Language": "zh-CN"}

    def browse(self, cases: list[Case], rounds: int) -> Generator[None, None, None]:
        """Yields before each request. Each list's JSON comes first, and leads to its second page."""
        yield
        self._get("home.index", "/admin/", self.loading_millis)
        for case in [case for case in cases if case.twin]:
            yield
            listed = json.loads(self._get(case.name, str(case.twin), self.first_millis))
            if listed.get("searched_to"):
                self.stopped_early.append(case.name)
            if listed.get("next") and "?" not in case.urls[0]:
                cases.append(
                    replace(case, name=f"{case.name} page 2", urls=[f"{case.urls[0]}?cursor={listed['next']}"])
                )
        for turn in range(rounds):
            for case in cases:
                yield
                self._get(case.name, case.urls[turn % len(case.urls)], self.millis[case.name])

    def hang_up(self) -> None:
        """The listener drops an idle connection. The next request makes a new one."""
        self._connection.close()

    def _get(self, name: str, url: str, millis: list[float]) -> bytes:
        began = perf_counter()
        try:
            self._connection.request("GET", url, headers=self._headers)
            response = self._connection.getresponse()
            body = response.read()
        except OSError as error:
            raise BenchError(f"the portal did not answer {url}: {error}") from None
        millis.append((perf_counter() - began) * 1000)
        if response.status != 200:
            self.refused[name] = response.status
        return body


def give_history(engine: Engine, messages: int, keep: Path | None) -> int:
    """Generate one, or take the kept one. Returns how many messages it was made with."""
    data = engine.folder / "data"
    if keep:
        keep.mkdir(mode=0o700, parents=True, exist_ok=True)
        data.symlink_to(keep.resolve())
        if (data / "history").exists():
            shutil.copy(data / "master.key", engine.folder)
            return int((data / "history").read_text())
        if any(keep.iterdir()):  # it might be somebody's real data
            raise BenchError(f"{keep} is not empty, and holds no finished history")
    began = perf_counter()
    history.generate(engine, messages)
    shutil.copy(engine.folder / "master.key", data)
    (data / "history").write_text(str(messages))
    click.echo(f"Generated {messages:,} messages in {perf_counter() - began:.0f} s.", err=True)
    return messages


async def prepare(engine: Engine) -> tuple[str, list[Case]]:
    """An admin's session, and what to ask for."""
    async with open_database(Config(data_dir=engine.folder / "data")) as database:
        async with database.transaction() as db:
            await users.create_first_admin(db, password=secrets.token_hex())
            _, session, _ = await sessions.start(db, (await users.find(db, "admin"))["id"], "browser", LOOPBACK, 86400)
        return session, await find_cases(database)


def under_load(engine: Engine, steps: Iterator[None]) -> tuple[Result, bool]:
    """Take steps while one load lasts. Also returns whether any are left."""
    sending = threading.Event()

    def note_first_submit() -> dict[str, float]:
        sending.set()
        return {}

    with Driver(LOAD, engine.ports, CARRIER_LINKS) as driver, ThreadPoolExecutor(1) as thread:
        running = thread.submit(driver.run, note_first_submit)
        running.add_done_callback(lambda _: sending.set())
        sending.wait()
        end = perf_counter() + LOAD.seconds
        has_more = any(perf_counter() > end for _ in steps)
        return running.result(), has_more


def p95(millis: list[float]) -> float:
    return sorted(millis)[math.ceil(len(millis) * 0.95) - 1]


def judge(operator: Operator, cases: list[Case], loads: list[Result], stored: int) -> Sections:
    def figure(case: Case) -> Figure:
        note = f" (status {operator.refused[case.name]})" if case.name in operator.refused else ""
        note += " (in steps)" * (case.name in operator.stopped_early)
        target = DETAIL_MS if case.is_detail else LIST_MS
        return Figure(case.name + note, p95(operator.millis[case.name]), "at most", target)

    cases = sorted(cases, key=lambda case: case.name)
    return {
        "Lists, filters and forms: ms at p95": [figure(case) for case in cases if not case.is_detail],
        "Details: ms at p95": [figure(case) for case in cases if case.is_detail],
        "The portal": [
            Figure("messages in the history", stored),
            Figure(
                "lists as JSON, each asked for the first time: p95 ms", p95(operator.first_millis), "at most", LIST_MS
            ),
            Figure("the slowest of those: ms", max(operator.first_millis)),
            Figure("the node's first page, which loads the portal: ms", operator.loading_millis[0]),
            Figure("searches that answer in steps, offering to go on", len(operator.stopped_early)),
            Figure("cases that were not answered with 200", len(operator.refused), "exactly", 0),
        ],
        f"The engine meanwhile, over {len(loads)} loads of {LOAD.seconds:g} s": [
            Figure("messages a second, in the slowest", min(load.rate for load in loads), "at least", LOAD.rate * 0.98),
            Figure("p99 ms to SUBMIT_RESP, in the worst", max(load.p99_ms for load in loads), "under", SUBMIT_MS),
            Figure("messages lost or repeated", sum(sum(load.faults.values()) for load in loads), "exactly", 0),
        ],
    }


def measure(messages: int, rounds: int, keep: Path | None, only: str) -> Sections:
    with Engine() as engine:
        stored = give_history(engine, messages, keep)
        engine.apply(setup_text(engine.ports.carrier))
        engine.start()
        session, cases = bridge.run(prepare, engine)
        cases = [case for case in cases if case.name.startswith(only)]
        if not any(case.twin for case in cases):
            raise BenchError(f"no list's name begins with {only!r}")
        operator, loads, has_more = Operator(engine.web_port, session), [], True
        with contextlib.closing(steps := operator.browse(cases, rounds)):
            while has_more:
                load, has_more = under_load(engine, steps)
                operator.hang_up()
                loads.append(load)
                done = sum(map(len, operator.millis.values())) / len(cases) / rounds
                click.echo(f"{done:4.0%} browsed, p99 to SUBMIT_RESP {load.p99_ms:.1f} ms", err=True)
        return judge(operator, cases, loads, stored)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--messages", default=10_000_000, type=click.IntRange(10_000, 100_000_000), help="Over 30 days.")
@click.option("--rounds", default=20, type=click.IntRange(1, 1000), help="Under 20, the cold first one counts.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Keep the history here, or reuse it.")
@click.option("--only", default="", metavar="PREFIX", help="Time only the pages whose names begin so.")
@click.option("--json", "as_json", is_flag=True)
def main(messages: int, rounds: int, keep: Path | None, only: str, as_json: bool) -> None:
    conclude(lambda: measure(messages, rounds, keep, only), as_json)


if __name__ == "__main__":
    main()
