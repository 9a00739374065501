"""Turns the loop benchmark's runs into figures, judges them against the targets, and prints both."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median

from bench.load import Result

TIMES_KANNEL = 1.5
STEADY_P99_MS = 20
STEADY_CORE_SHARE = 1 / 3
PEAK_RSS_MB = 300
DRIVER_HEADROOM = 3  # alone, the driver must be this many times as fast as a gateway
DRIVER_CORE_SHARE = 0.5  # and beside one, it must be idle for half of the time

# The figures that a run may have, with their labels and formats.
FIGURES = {
    "rate": ("messages a second", ",.0f"),
    "p50_ms": ("p50 to the answer, ms", ".1f"),
    "p99_ms": ("p99 to the answer, ms", ".1f"),
    "engine_cpu_us": ("engine CPU, µs a message", ".1f"),
    "postgres_cpu_us": ("PostgreSQL CPU, µs a message", ".1f"),
    "kannel_cpu_us": ("Kannel CPU, µs a message", ".1f"),
    "driver_cpu_us": ("driver CPU, µs a message", ".1f"),
    "engine_cores": ("engine, share of a core", ".0%"),
    "postgres_cores": ("PostgreSQL, share of a core", ".0%"),
    "kannel_cores": ("Kannel, share of a core", ".0%"),
    "driver_cores": ("driver, share of a core", ".0%"),
    "stored_bytes": ("bytes stored a message", ",.0f"),
    "wal_bytes": ("WAL bytes a message", ",.0f"),
    "commits": ("commits a message", ".4f"),
    "peak_rss_mb": ("engine's peak RSS, MB", ".0f"),
}


@dataclass
class Run:
    figures: dict[str, float]
    faults: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, result: Result) -> "Run":
        figures = {"rate": result.rate, "p50_ms": result.p50_ms, "p99_ms": result.p99_ms}
        for part, seconds in result.cpu_seconds.items():
            figures[f"{part}_cpu_us"] = result.per_message(seconds) * 1e6
            figures[f"{part}_cores"] = result.core_share(part)
        return cls(figures, [f"{fault.replace('_', ' ')}: {count}" for fault, count in result.faults.items()])


Runs = dict[str, list[Run]]  # by scenario


@dataclass(frozen=True)
class Target:
    name: str
    measured: float | None
    met: bool | None  # None if it was not measured, or does not apply


def judge(runs: Runs, slow_commits: bool) -> list[Target]:
    """Speeds are judged on the median round and limits on the worst. Slowed commits are excused from the speeds."""

    def over(scenarios: Iterable[str], figure: str, pick: Callable[[list[float]], float] = median) -> float | None:
        values = [run.figures[figure] for name in scenarios for run in runs.get(name, []) if figure in run.figures]
        return pick(values) if values else None

    def ratio(scenario: str, *others: str) -> float | None:
        rate, best = over([scenario], "rate"), max(over([other], "rate") or 0 for other in others)
        return rate / best if rate is not None and best else None

    def target(name: str, measured: float | None, test: Callable[[float], bool], applies: bool = True) -> Target:
        return Target(name, measured, test(measured) if measured is not None and applies else None)

    gateways = [name for name in runs if not name.startswith("driver")]
    faulty_runs = sum(bool(run.faults) for rounds in runs.values() for run in rounds)
    return [
        target("no run with a loss, a repeat or wrong money", faulty_runs, lambda count: count == 0),
        target(
            f"8x64: at least {TIMES_KANNEL} times Kannel's rate",
            ratio("8x64", "kannel"),
            lambda times: times >= TIMES_KANNEL,
            not slow_commits,
        ),
        target(
            f"steady: p99 under {STEADY_P99_MS} ms",
            over(["steady"], "p99_ms"),
            lambda p99: p99 < STEADY_P99_MS,
            not slow_commits,
        ),
        target(
            f"steady: engine under {STEADY_CORE_SHARE:.2f} of a core",
            over(["steady"], "engine_cores"),
            lambda share: share < STEADY_CORE_SHARE,
        ),
        target(f"engine's memory under {PEAK_RSS_MB} MB", over(runs, "peak_rss_mb", max), lambda mb: mb < PEAK_RSS_MB),
        target(
            f"driver alone at least {DRIVER_HEADROOM} times the engine's rate",
            ratio("driver-cmpp", "8x64", "4x16"),
            lambda times: times >= DRIVER_HEADROOM,
        ),
        target(
            f"driver alone at least {DRIVER_HEADROOM} times Kannel's rate",
            ratio("driver-http", "kannel"),
            lambda times: times >= DRIVER_HEADROOM,
        ),
        target(
            f"driver under {DRIVER_CORE_SHARE} of a core beside a gateway",
            over(gateways, "driver_cores", max),
            lambda share: share < DRIVER_CORE_SHARE,
        ),
    ]


def summarize(rounds: list[Run]) -> dict[str, dict[str, float]]:
    """Each figure's median and range."""
    columns = {name: [run.figures[name] for run in rounds] for name in FIGURES if name in rounds[0].figures}
    return {
        name: {"median": median(values), "min": min(values), "max": max(values)} for name, values in columns.items()
    }


def as_text(runs: Runs, titles: dict[str, str], targets: list[Target], notes: list[str]) -> str:
    lines = []
    for scenario, rounds in runs.items():
        lines += ["", f"{scenario}: {titles[scenario]}"]
        for name, spread in summarize(rounds).items():
            label, form = FIGURES[name]
            span = f"  ({spread['min']:{form}} to {spread['max']:{form}})" if len(rounds) > 1 else ""
            lines.append(f"  {label:<30}{spread['median']:>10{form}}{span}")
        lines += [f"  FAULT in round {number}: {fault}" for number, run in enumerate(rounds, 1) for fault in run.faults]
    lines += ["", f"{'Target':<52}{'measured':>10}"]
    for target in targets:
        measured = "-" if target.measured is None else f"{round(target.measured, 2):g}"
        verdict = {True: "met", False: "MISSED", None: "not judged"}[target.met]
        lines.append(f"  {target.name:<50}{measured:>10}  {verdict}")
    return "\n".join([*lines, "", *notes])
