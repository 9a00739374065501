"""Measure what a carrier sees while work waits: never more than the rate or the window, and at least 98% of the rate.

Each round starts an engine and measures several channels at once, by the kernel's receive timestamps. Exits 1 on a
missed target, and 2 if a measurement could not be made. Run it on a quiet machine.
"""

import contextlib
import time
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import click

from bench.harness.engine import CARRIER_LINKS, Engine, setup_text
from bench.harness.load import Driver, Load
from bench.harness.peers import Carrier, Customer, Peers
from bench.harness.processes import BenchError
from bench.harness.setups import account_of, channel_text, customer_text, first_number_of
from bench.harness.verdict import Figure, Sections, conclude

LEAST_PERCENT = 98
SETTLE_SECONDS = 0.5  # between the last message's acceptance and the steady part
SLOWEST_INTAKE = 10_000  # parts a second; only sizes the queues


@dataclass(frozen=True)
class Case:
    rate: int
    connections: int
    window: int
    round_trip_ms: int = 0
    parts: int = 1

    @property
    def has_enough_window(self) -> bool:
        return self.connections * self.window * 1000 > self.rate * self.round_trip_ms

    def __str__(self) -> str:
        return (
            f"{self.rate:,} a second, window {self.connections} x {self.window}"
            + (f", {self.round_trip_ms} ms round trip" if self.round_trip_ms else "")
            + (f", messages of {self.parts} parts" if self.parts > 1 else "")
            + ("" if self.has_enough_window else ", held back by the window")
        )


ROUNDS = {
    "near": [Case(20, 1, 16), Case(500, 1, 16), Case(5000, 4, 32), Case(500, 2, 16, parts=3)],
    "far": [Case(20, 1, 16, 50), Case(500, 1, 48, 50), Case(5000, 4, 128, 50), Case(500, 1, 16, 50, parts=3)],
    "busy": [Case(20, 1, 16), Case(500, 1, 16), Case(500, 1, 48, 50), Case(2000, 4, 64, 50)],  # beside the driver
}


@dataclass(frozen=True)
class Seen:
    """By one carrier. Each part came between its `earliest` and its `latest`."""

    earliest: Sequence[float]
    latest: Sequence[float]
    most_unanswered: int


def most_in_a_second(earliest: Sequence[float], latest: Sequence[float]) -> int:
    """The most arrivals that lie wholly within one second, wherever that second is placed."""
    # An arrival is inside the seconds that start in (latest - 1, earliest]: find the start that most of those share.
    spans = [(last - 1, first) for first, last in zip(earliest, latest, strict=True) if last - 1 < first]
    opens, closes = sorted(span[0] for span in spans), sorted(span[1] for span in spans)
    return max((bisect_left(opens, start) - closed for closed, start in enumerate(closes)), default=0)


def judge(case: Case, seen: Seen, steady_from: float, seconds: float) -> list[Figure]:
    """The limits hold for the whole run, and the share of the rate for its steady part."""
    # The first and last second fade in and out. With sharp edges, one part at 20 a second would move the result by
    # half a point, and the place of a burst by as much at any rate.
    steady = sum(max(0, min(at - steady_from, 1, steady_from + seconds - at)) for at in seen.latest)
    percent = 100 * steady / (seconds - 1) / case.rate
    return [
        Figure("most parts in any second", most_in_a_second(seen.earliest, seen.latest), "at most", case.rate),
        Figure("the same, if each came as late as it may have", most_in_a_second(seen.latest, seen.latest)),
        Figure("most unanswered on a connection", seen.most_unanswered, "at most", case.window),
        Figure("share of the rate, %", percent, "at least" if case.has_enough_window else None, LEAST_PERCENT),
    ]


def measure(name: str, seconds: float) -> Sections:
    cases, sections = ROUNDS[name], {}
    with Peers() as peers, Engine() as engine, contextlib.ExitStack() as stack:
        carriers = [Carrier(peers, case.round_trip_ms / 1000) for case in cases]
        setup = setup_text(engine.ports.carrier)
        for n, (case, carrier) in enumerate(zip(cases, carriers, strict=True)):
            setup += channel_text(f"paced{n}", carrier.port, case.rate, case.connections, case.window)
            setup += customer_text(n, f"paced{n}")
        engine.apply(setup)
        driver = stack.enter_context(Driver(Load(seconds=seconds), engine.ports, CARRIER_LINKS))
        engine.start()
        customers = _fill_queues(peers, engine, cases, seconds)
        time.sleep(SETTLE_SECONDS)
        steady_from = time.time()
        if name == "busy":
            result = driver.run()
            sections["busy: another customer, flat out on a channel of its own"] = [
                Figure("messages a second", result.rate),
                Figure("messages lost, repeated or refused", sum(result.faults.values()), "exactly", 0),
            ]
        peers.wait_until(lambda: time.time() > steady_from + seconds + 0.1, "the end", seconds + 5, every=0.1)
        for carrier in carriers:
            carrier.close()
    for case, carrier, customer in zip(cases, carriers, customers, strict=True):
        if customer.faults:
            raise BenchError(f"{case}: {dict(customer.faults)}")
        if sum(at < steady_from + seconds for at in carrier.latest) >= customer.accepted:
            raise BenchError(f"{case}: the queue ran dry, as the engine took it in slowly or sent it too fast")
        seen = Seen(carrier.earliest, carrier.latest, carrier.most_unanswered)
        sections[f"{name}: {case}"] = judge(case, seen, steady_from, seconds)
    return sections


def _fill_queues(peers: Peers, engine: Engine, cases: list[Case], seconds: float) -> list[Customer]:
    """Give each channel more than it can send by the end of the run."""
    filling = 2 * seconds * sum(case.rate for case in cases) / SLOWEST_INTAKE
    customers = []
    for n, case in enumerate(cases):
        customers.append(
            customer := Customer(peers, engine.ports.gateway, account_of(n), first_number_of(n), case.parts)
        )
        customer.connect(4)
        customer.submit([0] * int(case.rate * (filling + SETTLE_SECONDS + seconds + 2) / case.parts))
    peers.wait_until(lambda: all(map(Customer.is_answered, customers)), "the queues to fill", 30 + filling)
    return customers


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--seconds", default=10.0, type=click.FloatRange(5, 100), help="The length of each round's steady part.")
@click.option("--only", multiple=True, type=click.Choice(list(ROUNDS)), help="Run this round. May be repeated.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
def main(seconds: float, only: tuple[str, ...], as_json: bool) -> None:
    conclude(lambda: dict(part for name in only or ROUNDS for part in measure(name, seconds).items()), as_json)


if __name__ == "__main__":
    main()
