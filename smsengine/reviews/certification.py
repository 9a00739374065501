"""Certification: a tenant shows which company it is, before it may make or send anything."""

from smsengine.access.inputs import Conflict
from smsengine.errors import say
from smsengine.reviews.records import Q
from smsengine.storage.connection import Db

UNCERTIFIED = say("Your company is not certified yet. Complete its certification first.")


async def is_certified(db: Db, tenant_id: int) -> bool:
    return bool(await db.fetchval(Q.is_certified, tenant_id=tenant_id))


async def require_certified(db: Db, tenant_id: int) -> None:
    """Before a tenant itself makes or submits an application, a signature, a link, a template or a task."""
    if not await is_certified(db, tenant_id):
        raise Conflict("", UNCERTIFIED)
