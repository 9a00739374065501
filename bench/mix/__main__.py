"""Measure a real mix beside the plain CMPP loop: many applications, templates and channels, long lists, long messages,
failover, and receipts that come late or never. Then edit a template under load.

Exits 1 on a loss, a repeat, wrong money or a missed target, and 2 if a measurement could not be made. Run it on a quiet
machine.
"""

import statistics
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import click

from bench.harness.engine import OPENING_BALANCE, PRICE, Engine
from bench.harness.load import Driver, Load, Result, Sample
from bench.harness.processes import BenchError
from bench.harness.rounds import measure_engine
from bench.harness.verdict import Figure, Sections, conclude, faults
from bench.mix.editing import Editor
from bench.mix.world import CHANNELS, LINKS, World

SHARE_OF_PLAIN = 70
PEAK_MB = 1000
STALL_MS = 20
FAILING, SILENT = 0.05, 0.02
EDITING_RATE, EDITS = 2000, 5
SAMPLE_SECONDS = 2


def carry(engine: Engine, load: Load, settled: float) -> tuple[Result, float, dict[str, float]]:
    """Send flat out. Also returns the parts a second from `settled` on, and the microseconds of CPU for each."""
    steady: list[tuple[Sample, dict[str, float]]] = []

    def note(sample: Sample) -> None:
        if settled <= sample.seconds < load.seconds + SAMPLE_SECONDS / 2:
            steady.append((sample, engine.cpu_seconds()))
        click.echo(f"{sample.seconds:4.0f} s: {sample.accepted:,} accepted, {sample.receipts:,} receipts", err=True)

    with Driver(load, engine.ports, CHANNELS * LINKS) as driver:
        result = driver.run(on_sample=note)
    if len(steady) < 2:
        raise BenchError(f"the load ended before it was steady, with the faults {result.faults}")
    (first, cpu_before), (last, cpu) = steady[0], steady[-1]
    # Accepting is not enough: what goes in must also come out.
    taken, reported = last.accepted - first.accepted, (last.receipts - first.receipts) / (1 - SILENT)
    click.echo(f"While it was steady, {taken:,} parts were accepted and {reported:,.0f} came to their end.", err=True)
    parts = min(taken, reported)
    costs = {name: 1e6 * (cpu[name] - cpu_before[name]) / max(parts, 1) for name in cpu}
    return result, parts / (last.seconds - first.seconds), costs


def edit(engine: Engine, load: Load, editor: Editor) -> tuple[Result, float, float]:
    sending = threading.Event()
    load = replace(
        load, rate=EDITING_RATE, seconds=1.5 * EDITS, receipt_delay=0.2, receipt_spread=0.2, sample_seconds=1
    )
    with Driver(load, engine.ports, CHANNELS * LINKS) as driver, ThreadPoolExecutor(1) as thread:
        running = thread.submit(driver.run, on_sample=lambda _: sending.set())
        running.add_done_callback(lambda _: sending.set())
        sending.wait()
        stalls = editor.stalls_ms(EDITS)
        return running.result(), *stalls


def audit(engine: Engine, results: list[Result]) -> list[str]:
    """Where `smsengine check` and the stored attempts differ from what the driver saw."""
    check, still_open = engine.check(), sum(result.unreported for result in results)
    statuses = {"delivered": sum(result.messages for result in results) - still_open, "submitted": still_open}
    spent = sum(OPENING_BALANCE - Decimal(tenant["cash"]) for tenant in check["tenants"])
    moved = """SELECT count(*) FROM attempts first JOIN attempts second USING (message_id)
               WHERE (first.attempt, second.attempt) = (1, 2) AND first.channel_id <> second.channel_id"""
    comparisons = [
        ("ok", check["ok"], True),
        ("messages", {status: count for status, count in check["messages"].items() if count}, statuses),
        ("spent", spent, sum(result.sent for result in results) * PRICE),
        ("failovers", engine.sql(moved), sum(result.failovers for result in results)),
    ]
    return [f"check has {name} {found}, not {expected}" for name, found, expected in comparisons if found != expected]


def measure(world: World, keep: Path | None, latest: int, seconds: int, skew: float, rounds: int) -> Sections:
    with Engine() as engine:
        world.load(engine, keep)
        plain = [measure_engine(Load(), "2.0", 0) for _ in range(rounds - rounds // 2)]
        world.write_for_driver(script := engine.folder / "mix")
        load = Load(
            connections=world.applications, seconds=latest + seconds,
            idle=Load.idle + latest, sample_seconds=SAMPLE_SECONDS, mix=str(script), skew=skew, failing=FAILING,
            silent=SILENT, receipt_delay=1, receipt_spread=latest - 1,
        )  # fmt: skip
        engine.start()
        try:
            editor = Editor(engine)
            result, rate, costs = carry(engine, load, settled=latest)
            edited, stall, usual_stall = edit(engine, load, editor)
            senders = engine.sql("SELECT count(DISTINCT application_id) FROM daily_totals")
            peak_mb = engine.service.peak_rss_bytes() / 1e6
        except BenchError as error:
            raise engine.service.error(f"could not be measured, as {error}") from None
        found = [f"{count:,} {name}" for each in (result, edited) for name, count in each.faults.items()]
        found += audit(engine, [result, edited])
    plain += [measure_engine(Load(), "2.0", 0) for _ in range(rounds // 2)]
    plain_rate = statistics.median(run.figures["rate"] for run in plain)
    return {
        f"The mix, with receipts 1 to {latest} s late": [
            Figure("applications that sent", senders, "exactly", world.applications),
            Figure("the plain loop, messages a second", plain_rate),
            Figure("the mix, parts a second", rate),
            Figure("that as a percentage", 100 * rate / plain_rate, "at least", SHARE_OF_PLAIN),
            Figure("engine's CPU, µs a part", costs["engine"]),
            Figure("PostgreSQL's CPU, µs a part", costs["postgres"]),
            Figure("driver's CPU, µs a part", 1e6 * result.cpu_seconds["driver"] / result.sent),
            Figure("p99 to the answer, ms", result.p99_ms),
            Figure("engine's peak memory, MB", peak_mb, "under", PEAK_MB),
            faults(found + [fault for run in plain for fault in run.faults]),
        ],
        f"Editing a template {EDITS} times, at {EDITING_RATE:,} parts a second": [
            Figure("a heartbeat's longest wait, ms", stall, "at most", STALL_MS),
            Figure("the same between the edits", usual_stall),
            Figure("p99 to a SUBMIT's answer, ms", edited.p99_ms),
        ],
    }


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--latest", default=60, type=click.IntRange(2, 120), help="Seconds that the slowest receipt takes.")
@click.option("--seconds", default=60, type=click.IntRange(4, 300), help="How long to measure, once it is steady.")
@click.option("--skew", default=1.0, type=click.FloatRange(0, 1), help="The nth application's share is 1 / n**SKEW.")
@click.option("--rounds", default=3, type=click.IntRange(1, 10), help="Runs of the plain loop, before and after.")
@click.option("--blocked", default=World.blocked, type=click.IntRange(0, 10**7), help="Blocked numbers.")
@click.option("--keep", type=click.Path(path_type=Path), help="A folder that keeps the loaded database for later runs.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of the table.")
def main(latest: int, seconds: int, skew: float, rounds: int, blocked: int, keep: Path | None, as_json: bool) -> None:
    conclude(lambda: measure(World(blocked=blocked), keep, latest, seconds, skew, rounds), as_json)


if __name__ == "__main__":
    main()
