"""Finds the recipients of many requests in one query: a query each would cost more than all the rest of a request."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Iterable

from smsengine.notifications.directory import Listed, Name


class Lookups:
    """One query runs at a time, and the next takes all that was asked meanwhile. This is asyncio code."""

    def __init__(self, read: Callable[[Collection[Name]], Awaitable[Listed]]) -> None:
        self._read = read
        self._turn = asyncio.Lock()
        self._asked: set[Name] = set()
        self._next: asyncio.Task[Listed] | None = None

    async def find(self, names: Iterable[Name]) -> Listed:
        """As the directory had them at some moment after this call. The answer may hold others too."""
        self._asked.update(names)
        self._next = self._next or asyncio.create_task(self._query())
        return await asyncio.shield(self._next)

    async def _query(self) -> Listed:
        async with self._turn:
            asked, self._asked, self._next = self._asked, set(), None
            return await self._read(asked)
