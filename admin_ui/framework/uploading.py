"""A request's body, taken from the network only as far as the portal has agreed to read it.

Quart has one limit for a whole application, and reads up to it before anyone is known to have logged in.
"""

from typing import Any

import trio
from quart_trio.asgi import TrioASGIHTTPConnection
from quart_trio.wrappers.request import TrioBody, TrioRequest
from werkzeug.exceptions import RequestEntityTooLarge

MAX_BODY = 1 << 20  # without files; also the most that waits unread in memory


class PacedBody(TrioBody):
    def __init__(self, *_limits: object) -> None:
        super().__init__(None, None)
        self._received = 0
        self._limit: int | None = None
        self._room = trio.Event()

    def allow(self, limit: int) -> None:
        self._limit = limit
        self.append(b"")

    def append(self, data: bytes) -> None:
        self._received += len(data)
        if self._limit is not None and self._received > self._limit:
            self._must_raise = RequestEntityTooLarge()
            self.clear()
            self.set_complete()
            self._room.set()
        super().append(data)

    async def wait_for_room(self) -> None:
        while len(self._data) > MAX_BODY:
            self._room = trio.Event()
            await self._room.wait()

    async def __anext__(self) -> bytes:
        try:
            return await super().__anext__()
        except StopAsyncIteration:
            if self._must_raise:  # it came while we waited
                raise self._must_raise from None
            raise
        finally:
            self._room.set()


class PacedRequest(TrioRequest):
    body_class: Any = PacedBody


class PacedConnection(TrioASGIHTTPConnection):
    async def handle_messages(self, nursery: trio.Nursery, request: Any, receive: Any) -> None:  # type: ignore[override]
        async def paced() -> Any:
            await request.body.wait_for_room()
            return await receive()

        await super().handle_messages(nursery, request, paced)

    def _create_request_from_scope(self, send: Any) -> Any:
        request: Any = super()._create_request_from_scope(send)
        self._body = request.body
        return request

    async def _send_response(self, send: Any, response: Any) -> None:
        self._body.allow(0)  # the rest is read and dropped, since Hypercorn cannot close while its queue is full
        await super()._send_response(send, response)
