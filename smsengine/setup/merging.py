"""Tells an edit of the setup file from a change that someone else has made since the file was last applied."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from smsengine.access.audit import quote
from smsengine.access.inputs import plain
from smsengine.access.records import Table
from smsengine.storage.connection import Connection, Row
from smsengine.storage.queries import load_queries
from smsengine.storage.secrets import Vault

Q = load_queries(__file__)
T = TypeVar("T", bound=Struct)
_GENERATED = ("account", "password")  # these stay as they are when the file has none


class Merger:
    def __init__(self, db: Connection, vault: Vault) -> None:
        self._db, self._vault = db, vault
        self._said: dict[tuple[str, int], bytes] = {}
        self._says: dict[tuple[str, int], bytes] = {}
        self.kept: list[str] = []  # a line for each thing that stays otherwise than the file has it

    async def load(self) -> None:
        self._said = {(kind, row_id): said for kind, row_id, said in await self._db.fetch(Q.read_applied)}

    async def store(self) -> None:
        if self._says:
            kinds, ids = zip(*self._says, strict=True)
            await self._db.execute(Q.write_applied, kinds=kinds, ids=ids, said=list(self._says.values()))

    def recall(self, kind: str, row_id: int) -> Any:
        """What a file last said of this, or None."""
        said = self._said.get((kind, row_id))
        return said and msgspec.json.decode(self._vault.open(said))

    def remember(self, kind: str, row_id: int, says: object) -> None:
        if says != self.recall(kind, row_id):
            self._says[kind, row_id] = self._vault.seal(msgspec.json.encode(says).decode())

    def remember_entry(self, table: Table[T], row_id: int, entry: T) -> None:
        self.remember(table.name, row_id, {field.name: plain(getattr(entry, field.name)) for field in table.fields})

    def keep(self, kind: str, label: str, why: str) -> None:
        self.kept.append(f"kept {kind} {label}".rstrip() + f": {why}")

    async def save(self, table: Table[T], row: Row, entry: T, service: Callable[[T, Any], Awaitable[int]]) -> int:
        """Call `service(entry, id)` if there is anything to create or change, and return the id."""
        if row is None:
            row_id = await service(table.shape(**{f.name: getattr(entry, f.name) for f in table.fields}), None)
        else:
            row_id, stored = row["id"], table.decode(row, self._vault)
            if (merged := self._merge(table, row, stored, entry)) != stored:
                await service(merged, row_id)
        self.remember_entry(table, row_id, entry)
        return row_id

    def _merge(self, table: Table[T], row: Row, stored: T, entry: T) -> T:
        """The file wins, except where it says what it said before about a status, a secret or a key at its default."""
        said = self.recall(table.name, row["id"]) or {}
        values = {}
        for field in table.fields:
            wanted, present = getattr(entry, field.name), getattr(stored, field.name)
            if wanted != present:
                default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
                before = said.get(field.name, None if field.required else plain(default))
                guarded = field.name in ("status", "certified", "key", "secrets", *table.sealed) or wanted == default
                if wanted is None and field.name in _GENERATED:
                    wanted = present
                elif guarded and plain(wanted) == before:
                    now = "changed" if field.name in table.hidden else f"set to {quote(plain(present))}"
                    self.keep(table.kind, row["label"], f"{field.encode_name} was {now} elsewhere")
                    wanted = present
            values[field.name] = wanted
        return table.shape(**values)
