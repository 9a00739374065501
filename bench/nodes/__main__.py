"""python -m bench.nodes: what a message costs in CPU on one, two and three nodes."""

import os
from dataclasses import replace
from statistics import median

import click

from bench.harness.engine import CARRIER_LINKS, setup_text
from bench.harness.load import Driver, Load, Ports, Result
from bench.harness.processes import BenchError
from bench.harness.rounds import audit
from bench.nodes.platform import Platform

CHANNELS = 6  # so that one, two and three nodes all have equal shares
AIM = 1.3


def measure(count: int, load: Load) -> Result:
    with Platform(count) as platform:
        first = platform.nodes[0]
        first.apply(setup_text(first.ports.carrier, channels=CHANNELS))
        others = [node.ports.gateway for node in platform.nodes[1:]]
        platform.start()
        first.service.wait_until(lambda: _is_even(platform))
        with Driver(
            load, Ports(first.ports.gateway, first.ports.carrier, 0, *others), CHANNELS * CARRIER_LINKS
        ) as driver:
            result = driver.run(platform.cpu_seconds)
        if faults := [*result.faults, *audit(first.check(), result.receipts)]:
            raise BenchError(f"on {count} nodes: {faults}")
        return result


def _is_even(platform: Platform) -> bool:
    owners = list(platform.owners().values())
    return all(owners.count(node) == CHANNELS // len(platform.nodes) for node in platform.nodes)


@click.command(context_settings={"show_default": True})
@click.option("--rounds", default=2, type=click.IntRange(1, 100))
@click.option("--seconds", default=6.0, type=click.FloatRange(0.1, 600))
@click.option("--nodes", multiple=True, default=(1, 2, 3), type=click.IntRange(1, 3), help="May be repeated.")
def main(rounds: int, seconds: float, nodes: tuple[int, ...]) -> None:
    """One tenant sends flat out over CMPP, its connections spread over the nodes, to six channels of equal weight."""
    runs: dict[int, list[Result]] = {count: [] for count in nodes}
    for _ in range(rounds):
        for count in nodes:
            runs[count].append(measure(count, replace(Load(), connections=12, window=128, seconds=seconds)))
    print(f"Median of {rounds} x {seconds:g} s on {os.cpu_count()} cores; CPU in µs a message.")
    totals = {}
    for count, results in runs.items():
        parts = {
            part: median(result.per_message(result.cpu_seconds[part]) * 1e6 for result in results)
            for part in ("engine", "postgres", "redis")
        }
        totals[count] = sum(parts.values())
        shown = ", ".join(f"{part} {cost:.1f}" for part, cost in parts.items())
        print(
            f"{count} nodes: {median(result.rate for result in results):,.0f} a second; {totals[count]:.1f} ({shown})"
        )
    if {1, 3} <= totals.keys():
        print(f"Three nodes cost {totals[3] / totals[1] - 1:.0%} more than one; the aim is under {AIM - 1:.0%}.")


if __name__ == "__main__":
    main()
