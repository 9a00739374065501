"""Tenants: the companies that send, each with one account of money."""

from msgspec import Struct

from smsengine.access.audit import Actor
from smsengine.access.inputs import DailyLimit, Name, Rate, Switch, checked
from smsengine.access.records import Table
from smsengine.storage.connection import Connection
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)


class TenantInput(Struct, kw_only=True):
    name: Name
    status: Switch = "active"
    rate: Rate | None = None
    daily_limit: DailyLimit | None = None


TENANTS = Table("tenants", "tenant", TenantInput, Q.read_tenants)


async def save_tenant(db: Connection, actor: Actor, entry: TenantInput, tenant_id: int | None = None) -> int:
    entry = checked(entry, TenantInput)
    row = await TENANTS.for_change(db, tenant_id)
    saved = await TENANTS.save(db, actor, None, entry, row, entry.name)
    if row is None:
        await db.execute(Q.open_account, tenant_id=saved.id)
    return saved.id
