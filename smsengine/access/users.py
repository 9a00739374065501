"""Users of the portals."""

import secrets
from typing import Literal

import argon2
import trio
from msgspec import Struct

from smsengine.access import audit
from smsengine.access.audit import HIDDEN, Actor, Change
from smsengine.access.inputs import Name, Switch, checked, require
from smsengine.access.records import Table, lock_configuration
from smsengine.storage.connection import Connection, Db
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
_HASHER = argon2.PasswordHasher()
_HASHING = trio.CapacityLimiter(1)  # each hash takes 64 MiB


class UserInput(Struct, kw_only=True):
    name: Name
    role: Literal["platform_admin", "reviewer", "tenant_admin", "tenant_user"]
    tenant: Name | None = None
    status: Switch = "active"


USERS = Table("users", "user", UserInput, Q.read_users, elsewhere={"tenant"})


async def create_user(db: Connection, actor: Actor, entry: UserInput, password: str) -> int:
    return await _save(db, actor, entry, None, password_hash=await _hash(password))


async def change_user(db: Connection, actor: Actor, entry: UserInput, user_id: int) -> int:
    return await _save(db, actor, entry, user_id)


async def create_first_admin(db: Connection, name: str = "admin", password: str | None = None) -> str | None:
    """Returns the new admin's password, made up if none is given, or None if the platform already has an admin."""
    await lock_configuration(db)
    if await db.fetchval(Q.has_admin, tenant_id=None):
        return None
    password = secrets.token_urlsafe(15) if password is None else password
    await create_user(db, Actor("init"), UserInput(name=name, role="platform_admin"), password)
    return password


async def set_password(db: Connection, actor: Actor, user_id: int, password: str) -> None:
    password_hash = await _hash(password)
    row = await USERS.for_change(db, user_id)
    await db.execute(Q.set_password, id=user_id, password_hash=password_hash)
    await audit.record(db, actor, Change("changed", "user", user_id, row["name"], {"password": [HIDDEN, HIDDEN]}))


async def has_password(db: Db, user_id: int, password: str) -> bool:
    stored = (await USERS.row(db, user_id))["password_hash"]
    try:
        return await trio.to_thread.run_sync(
            _HASHER.verify, stored, password.encode(errors="replace"), limiter=_HASHING
        )
    except argon2.exceptions.VerifyMismatchError:
        return False


async def _hash(password: str) -> str:
    require(10 <= len(password) <= 128 and password.isprintable(), "password", "expected 10 to 128 visible characters")
    return await trio.to_thread.run_sync(_HASHER.hash, password, limiter=_HASHING)


async def _save(db: Connection, actor: Actor, entry: UserInput, user_id: int | None, **columns: object) -> int:
    entry = checked(entry, UserInput)
    row = await USERS.for_change(db, user_id)
    tenant_id = None
    if entry.role.startswith("tenant_"):
        require(entry.tenant, "tenant", f"a {entry.role} needs a tenant")
        tenant_id = await db.fetchval(Q.find_tenant, name=entry.tenant)
        require(tenant_id, "tenant", f"there is no tenant named {entry.tenant!r}")
    else:
        require(entry.tenant is None, "tenant", f"a {entry.role} belongs to no tenant")
    saved = await USERS.save(db, actor, None, entry, row, entry.name, tenant_id=tenant_id, **columns)
    if row and row["role"].endswith("_admin") and row["status"] == "active":
        key = next((key for key in ("status", "role", "tenant") if key in saved.changed), "")
        require(await db.fetchval(Q.has_admin, tenant_id=row["tenant_id"]), key, f"this is the last {row['role']}")
    return saved.id
