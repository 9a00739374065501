"""The searches that are timed on a generated history: the common ones, and those whose matches are rare or absent."""

import math
from collections.abc import Awaitable, Callable
from functools import partial
from time import perf_counter
from typing import Any

import click

from smsengine import clock
from smsengine.cmpp.stamps import unsigned
from smsengine.messages.facts import load_facts
from smsengine.records import deliveries
from smsengine.records.ledger import LedgerFilter, ledger
from smsengine.records.paging import TooBroad
from smsengine.records.protocol import PacketFilter, packets
from smsengine.records.search import MessageFilter, search
from smsengine.statistics import figures
from smsengine.storage.database import Database

LIST_MS = 200
DETAIL_MS = 100


async def cases(db: Database) -> dict[str, Callable[[], Awaitable[Any]]]:
    big, *_, rare = [row[0] for row in await db.fetch("SELECT id FROM tenants WHERE name ^@ 'history' ORDER BY id")]
    big_app, rare_app = [
        await db.fetchval("SELECT min(id) FROM applications WHERE tenant_id = $1", t) for t in (big, rare)
    ]
    busy, *_, spare = [row[0] for row in await db.fetch("SELECT id FROM channels WHERE name ^@ 'history' ORDER BY id")]
    id_, msg_id, number = await db.fetchrow("SELECT id, msg_id, address FROM messages ORDER BY id LIMIT 1 OFFSET 900")
    now = clock.now()
    lists: list[tuple[Any, Any, list[dict[str, Any]]]] = [
        (search, MessageFilter, [
            {}, {"until": now - 15 * clock.DAY}, {"id": str(id_)}, {"id": str(unsigned(msg_id))}, {"number": number},
            {"tenant_id": big}, {"tenant_id": rare}, {"application_id": rare_app}, {"channel_id": busy},
            {"channel_id": spare}, {"status": "delivered"}, {"status": "canceled"}, {"status": "open"},
            {"tenant_id": big, "status": "canceled"}, {"tenant_id": big, "channel_id": spare, "status": "timeout"},
            {"channel_id": busy, "status": "rejected"}, {"tenant_id": rare, "text": "absent"},
            {"tenant_id": big, "text": "absent"}, {"tenant_id": big, "text": "absent", "status": "undelivered"},
            {"tenant_id": big, "text": "12"}, {"text": "absent", "since": now - clock.DAY},
        ]),
        (packets, PacketFilter, [
            {}, {"keyword": number}, {"result": "failed"}, {"direction": "to_carrier", "packet": "SUBMIT"},
            {"direction": "from_customer", "result": "failed"}, {"packet": "DELIVER_RESP", "result": "failed"},
            {"protocol": "http"},
        ]),
        (ledger, LedgerFilter, [
            {}, {"tenant_id": big}, {"tenant_id": rare}, {"kind": "refund"}, {"kind": "debit"}, {"kind": "recharge"},
            {"kind": "charge", "application_id": big_app}, {"number": number},
        ]),
        (deliveries.owed, deliveries.OwedFilter, [{}, {"state": "retrying"}]),
        (deliveries.tried, deliveries.TryFilter, [
            {}, {"application_id": rare_app}, {"state": "expired"}, {"kind": "uplink"},
            {"application_id": rare_app, "state": "unanswered"}, {"application_id": big_app, "state": "unanswered"},
            {"way": "webhook"},
        ]),
        (figures.by_day, figures.Scope, [{}, {"tenant_id": big, "channel_id": busy}]),
        (figures.by_hour, figures.Scope, [{}]),
    ]  # fmt: skip
    found: dict[str, Callable[[], Awaitable[Any]]] = {
        f"{service.__name__} {values}": partial(service, db, shape(**values))
        for service, shape, variants in lists
        for values in variants
    }
    for by in ("tenant", "application", "channel", "signature"):
        found[f"breakdown by {by}"] = partial(figures.breakdown, db, by, figures.Scope())
    for service in (figures.money_today, figures.messages_today, figures.channel_quality_today, figures.queues):
        found[service.__name__] = partial(service, db)
    return found | {"detail": partial(load_facts, db, id_)}


async def report(db: Database, rounds: int) -> bool:
    """Print each case's 95th percentile, and return whether all met their targets."""
    ok = True
    for name, call in (await cases(db)).items():
        millis = []
        for _ in range(rounds):
            began = perf_counter()
            try:
                await call()
                millis.append((perf_counter() - began) * 1000)
            except TooBroad:
                millis.append(math.inf)
        p95 = sorted(millis)[math.ceil(rounds * 0.95) - 1]
        ok &= (is_met := p95 <= (DETAIL_MS if name == "detail" else LIST_MS))
        click.echo(f"{p95:7.1f} ms {'      ' if is_met else 'MISSED'} {name}")
    return ok
