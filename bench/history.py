"""Fill a new database with believable history, and time the portal's lists and figures on it.

Exits 1 if `smsengine check` finds fault with the history, or a service misses its target.
"""

import sys
from time import perf_counter

import click
import tomli_w
import trio

from bench import history_timings
from bench.engine import Engine
from bench.processes import LOOPBACK, BenchError
from smsengine import bridge, clock
from smsengine.config import Config
from smsengine.statistics.projector import Projector
from smsengine.storage.database import Database, open_database
from smsengine.storage.queries import load_queries

Q = load_queries(__file__, "history.sql")

TENANTS = 40
CHANNELS = 7
RARE_MESSAGES = 50  # all that the last tenant has


def setup_text(port: int) -> str:
    """Everything is named "history ...". The channels are disabled, so nothing connects to the port."""
    channels = [f"history {number}" for number in range(1, CHANNELS + 1)]
    link = {"host": LOOPBACK, "port": port, "password": "history", "src_id": "10690000", "status": "disabled"}

    def application(tenant: int, number: int) -> dict[str, object]:
        return {
            "name": f"application {number + 1}",
            "class": ("otp", "notice", "marketing")[(tenant + number) % 3],
            "account": f"{800000 + tenant * 10 + number}",
            "password": "history",
            "price": f"0.04{tenant % 10}0",
            "charge_on": "delivery" if tenant % 4 == 3 else "acceptance",
            "groups": ["history"],
            "signatures": [{"name": f"【示例{tenant}号{number}】", "filed_on": channels}],
        }

    return tomli_w.dumps(
        {
            "channels": [{"name": name, "account": f"{900000 + n}", **link} for n, name in enumerate(channels)],
            "groups": [{"name": "history", "carrier": "mobile", "channels": channels}],
            "tenants": [
                {
                    "name": f"history {tenant}",
                    "opening_balance": "10000",
                    "applications": [application(tenant, n) for n in range(1 if tenant == TENANTS else 1 + tenant % 3)],
                }
                for tenant in range(1, TENANTS + 1)
            ],
        }
    )


async def fill(database: Database, messages: int, days: int) -> None:
    """Write messages evenly over the days up to a minute ago. Apply `setup_text` first."""
    now = clock.now()
    until = now - clock.MINUTE
    since = until - days * clock.DAY
    every_day = range(clock.day_of(since), clock.day_of(until) + 1)
    for day in every_day:
        await database.execute("SELECT add_partitions($1)", day)
    waiting = iter(every_day)

    async def write_days() -> None:
        for day in waiting:
            start, end = max(clock.start_of(day), since), min(clock.start_of(day + 1), until)
            earlier, through = ((moment - since) * messages // (until - since) for moment in (start, end))
            async with database.transaction() as db:
                await db.execute(Q.begin_day, seed=(day - every_day[0]) / len(every_day))
                await db.execute(Q.create_plan)
                await db.execute(
                    Q.plan, since=start, until=end - 1, count=through - earlier, now=now, earlier=earlier,
                    rare_every=max(messages // RARE_MESSAGES, 10),
                )  # fmt: skip
                await db.execute(Q.write_facts)
            await Projector(database).recount([day])

    async with trio.open_nursery() as nursery:
        nursery.start_soon(write_days)
        nursery.start_soon(write_days)
    await database.execute(Q.settle_accounts)
    await database.execute("VACUUM ANALYZE")


def generate(engine: Engine, messages: int, days: int = 30) -> None:
    """Give an engine its history, once, before it carries traffic."""
    engine.apply(setup_text(engine.ports.carrier))

    async def run() -> None:
        async with open_database(Config(data_dir=engine.folder / "data")) as database:
            await fill(database, messages, days)

    bridge.run(run)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--messages", default=10_000_000, type=click.IntRange(1000, 100_000_000))
@click.option("--days", default=30, type=click.IntRange(1, 366))
@click.option("--rounds", default=20, type=click.IntRange(1, 1000), help="Timings of each search.")
@click.option("--check/--no-check", default=True, help="Run `smsengine check` on the history.")
def main(messages: int, days: int, rounds: int, check: bool) -> None:
    async def measure() -> bool:
        async with open_database(Config(data_dir=engine.folder / "data")) as database:
            return await history_timings.report(database, rounds)

    try:
        with Engine() as engine:
            began = perf_counter()
            generate(engine, messages, days)
            click.echo(f"{messages:,} messages over {days} days took {perf_counter() - began:.0f} s.")
            problems = engine.check()["problems"] if check else []
            for problem in problems:
                click.echo(problem)
            sys.exit(0 if bridge.run(measure) and not problems else 1)
    except BenchError as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(2)


if __name__ == "__main__":
    main()
