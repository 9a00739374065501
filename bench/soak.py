"""Carry half the top rate for half an hour, and then compare the loop on what that has stored with a fresh database.

Figures are printed as they are known. Exits 1 on a loss, a repeat, wrong money or a missed target, and 2 if a
measurement could not be made. Run it on a quiet machine. A million messages take about 1.3 GB of disk.
"""

import re
import shutil
import statistics
import tempfile
import time
from dataclasses import dataclass, replace

import click

from bench.harness.engine import CARRIER_LINKS, Engine, setup_text
from bench.harness.load import Driver, Load, Result, Sample
from bench.harness.processes import BenchError, fetch
from bench.harness.rounds import audit
from bench.harness.verdict import Figure, Sections, conclude, faults

P99_MS = 50
SHARE_OF_FRESH = 80
FLAT_MB = 20  # that memory, and the queue tables, may differ by between the run's second third and its last
FLAT_ROWS = 1000
BYTES_A_RECIPIENT = 9  # that a cap for the day remembers: see docs/protection.md
BYTES_A_MESSAGE = 1500
SAMPLE_SECONDS = 5
LINES = 10
ROUNDS = 3
MOST_MESSAGES = 10**8
QUEUES = ("outbox", "deliveries", "stray_receipts", "customer_parts", "inbox", "batches")
FLAT_OUT = Load(idle=60)


@dataclass(frozen=True)
class Reading:
    sample: Sample
    memory_mb: float
    counters_mb: float  # the part of it that holds the day's count for each recipient
    queue_rows: int
    queue_mb: float


class Loop:
    """One engine, and all that it has carried."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.delivered = 0
        self.faults: list[str] = []
        self.readings: list[Reading] = []
        self.readings_a_line = 1
        engine.apply(setup_text(engine.ports.carrier))
        engine.start()

    def carry(self, load: Load, *, is_read: bool = False) -> Result:
        with Driver(load, self.engine.ports, CARRIER_LINKS) as driver:
            result = driver.run(on_sample=self._read if is_read else repr)
        self.delivered += result.receipts
        self.faults += [f"{count:,} {name}" for name, count in result.faults.items()]
        return result

    def audit(self) -> list[str]:
        return self.faults + audit(self.engine.check(), self.delivered)

    def _read(self, sample: Sample) -> None:
        engine = self.engine
        try:
            counted = re.search(rb'recipients\{cap="otp_per_day"\} (\S+)', fetch(engine.web_port, "/metrics"))
        except OSError as error:  # one reading is not worth the run
            click.echo(f"No reading at {sample.seconds:.0f} s: {error}", err=True)
            return
        rows, size = engine.sql(
            f"SELECT ({' + '.join(f'(SELECT count(*) FROM {name})' for name in QUEUES)}, "
            f"{' + '.join(f'pg_total_relation_size({name!r})' for name in QUEUES)})"
        )
        counters = BYTES_A_RECIPIENT * float(counted[1]) if counted else 0
        memory = engine.service.process.memory_info().rss
        self.readings.append(Reading(sample, memory / 1e6, counters / 1e6, rows, size / 1e6))
        if len(self.readings) % (every := self.readings_a_line) == 0:
            click.echo(_line(self.readings[-every:]), err=True)


def _line(readings: list[Reading]) -> str:
    last = readings[-1]
    return (
        f"{last.sample.seconds / 60:5.1f} min: {last.sample.receipts:>10,} delivered; p99 "
        f"{statistics.median(each.sample.p99_ms for each in readings):.0f} ms, in the worst sample "
        f"{max(each.sample.p99_ms for each in readings):.0f}; memory {last.memory_mb:.0f} MB, of which counters "
        f"{last.counters_mb:.0f}; queues {last.queue_rows:,} rows, {last.queue_mb:.0f} MB"
    )


def soak(loop: Loop, seconds: float) -> list[Figure]:
    top = statistics.median(loop.carry(FLAT_OUT).rate for _ in range(ROUNDS))
    click.echo(f"The top rate is {top:,.0f} a second.", err=True)
    load = replace(FLAT_OUT, rate=top / 2, seconds=seconds, count=MOST_MESSAGES, sample_seconds=SAMPLE_SECONDS)
    loop.readings_a_line = max(round(seconds / SAMPLE_SECONDS / LINES), 1)
    result = loop.carry(load, is_read=True)
    if not (third := len(loop.readings) // 3):
        raise BenchError(f"the load ended early, with the faults {loop.faults}")

    def growth(name: str) -> float:
        """Medians of thirds, since queues swell and shrink with each vacuum, and the first third fills the caches."""
        values = [getattr(reading, name) for reading in loop.readings]
        return float(statistics.median(values[-third:]) - statistics.median(values[third:-third]))

    return [
        Figure("the top rate, messages a second", top),
        Figure("messages a second", result.rate, "at least", round(0.99 * load.rate)),
        Figure("p99 to the answer, ms", result.p99_ms, "under", P99_MS),
        Figure("the longest wait for an answer, ms", max(each.sample.longest_ms for each in loop.readings)),
        Figure("engine's memory at the end, MB", loop.readings[-1].memory_mb),
        Figure("its growth from the second third to the last, MB", growth("memory_mb")),
        Figure("that without the caps' counters", growth("memory_mb") - growth("counters_mb"), "under", FLAT_MB / 2),
        Figure("the queue tables' growth likewise, rows", growth("queue_rows"), "under", FLAT_ROWS),
        Figure("the same in MB", growth("queue_mb"), "under", FLAT_MB),
    ]


def compare(loop: Loop, stored: int) -> list[Figure]:
    if (missing := stored - loop.delivered) > 0:
        click.echo(f"Storing {missing:,} more.", err=True)
        loop.carry(replace(FLAT_OUT, count=missing, seconds=60 + missing / 1000))
    held, full_rates, fresh_rates = loop.delivered, [], []
    with Engine() as engine:
        fresh = Loop(engine)
        for _ in range(ROUNDS):
            for each, rates in (loop, full_rates), (fresh, fresh_rates):
                rates.append(each.carry(FLAT_OUT).rate)
                time.sleep(3)  # so that the other's round is not charged for this one's statistics
            click.echo(f"Full {full_rates[-1]:,.0f} a second, fresh {fresh_rates[-1]:,.0f}.", err=True)
        loop.faults += fresh.audit()
    full, empty = statistics.median(full_rates), statistics.median(fresh_rates)
    return [
        Figure("messages stored", held, "at least", stored),
        Figure("messages a second on a fresh database", empty),
        Figure("and on the full one", full),
        Figure("that as a percentage", 100 * full / empty, "at least", SHARE_OF_FRESH),
    ]


def measure(minutes: float, stored: int) -> Sections:
    if (free := shutil.disk_usage(tempfile.gettempdir()).free) < stored * BYTES_A_MESSAGE:
        raise BenchError(f"{tempfile.gettempdir()} has {free / 1e9:.0f} GB free: too little for {stored:,} messages")
    sections: Sections = {}

    def announce(title: str, figures: list[Figure]) -> None:
        sections[title] = figures
        click.echo("\n".join([title, *map(str, figures)]), err=True)

    with Engine() as engine:
        loop = Loop(engine)
        try:
            announce(f"{minutes:g} minutes at half the top rate", soak(loop, 60 * minutes))
            announce("The loop on a full database", compare(loop, stored))
        except BenchError as error:
            raise engine.service.error(f"could not be measured, as {error}") from None
        began = time.monotonic()
        found = loop.audit()
        return sections | {"The books": [faults(found), Figure("smsengine check, seconds", time.monotonic() - began)]}


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--minutes", default=30.0, type=click.FloatRange(0.3, 60), help="At half the top rate.")
@click.option("--stored", default=20_000_000, type=click.IntRange(0, MOST_MESSAGES), help="Messages to top up to.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
def main(minutes: float, stored: int, as_json: bool) -> None:
    conclude(lambda: measure(minutes, stored), as_json)


if __name__ == "__main__":
    main()
