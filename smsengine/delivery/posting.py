"""One signed POST to a customer's webhook. This is asyncio code."""

import asyncio
import contextlib
import hmac
import socket
import threading
import time
from concurrent.futures import Future
from functools import partial
from typing import Any

import aiohttp
from aiohttp import AddrInfoType
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from smsengine import __version__
from smsengine.config import Networks
from smsengine.delivery.addresses import objection
from smsengine.sending.snapshot import HttpAccess

LONGEST_ANSWER = 4096  # bytes read of a response; a longer one costs its connection
_LONGEST_ERROR = 200


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return hmac.digest(secret.encode(), timestamp.encode() + b"\n" + body, "sha256").hex()


class _Resolver(AbstractResolver):
    """A thread for each name. The loop's own resolver has two, which names that never resolve would keep busy."""

    async def resolve(self, host: str, port: int = 0, family: int = socket.AF_UNSPEC) -> list[ResolveResult]:
        found: Future[list[Any]] = Future()
        found.set_running_or_notify_cancel()

        def look_up() -> None:
            try:
                found.set_result(socket.getaddrinfo(host, port, family, socket.SOCK_STREAM))
            except Exception as error:
                found.set_exception(error)

        threading.Thread(target=look_up, daemon=True).start()  # the connector asks once at a time for each name
        return [
            {"hostname": host, "host": address[0], "port": port, "family": kind, "proto": protocol, "flags": 0}
            for kind, _, protocol, _, address in await asyncio.wrap_future(found)
        ]

    async def close(self) -> None:
        """It holds nothing."""


class Poster:
    def __init__(self, allowed: Networks) -> None:
        self._allowed = allowed
        self._sessions: dict[str, aiohttp.ClientSession] = {}  # by scheme, which decides where it may dial

    async def post(self, url: str, access: HttpAccess, body: bytes) -> tuple[int | None, str | None]:
        """The HTTP status, or else what went wrong."""
        timestamp = str(int(time.time()))
        headers = {
            "Content-Type": "application/json",
            "X-Timestamp": timestamp,
            "X-Signature": signature(access.webhook_secret or "", timestamp, body),
        }
        if access.old_webhook_secret:
            headers["X-Signature-Old"] = signature(access.old_webhook_secret, timestamp, body)
        timeout = aiohttp.ClientTimeout(access.webhook_seconds, ceil_threshold=3600)
        try:
            to = URL(url)  # cached; one that is malformed must fail its own deliveries and nothing else
            session = self._sessions.get(to.scheme) or self._open(to.scheme)
            async with session.post(to, data=body, headers=headers, allow_redirects=False, timeout=timeout) as answer:
                if not answer.content.is_eof():
                    with contextlib.suppress(EOFError, TimeoutError, aiohttp.ClientError):  # the status has decided it
                        await answer.content.readexactly(LONGEST_ANSWER)
                return answer.status, None
        except TimeoutError:
            return None, f"no answer within {access.webhook_seconds:g} seconds"
        except aiohttp.ClientConnectorError as error:
            return None, (error.os_error.strerror or str(error.os_error))[:_LONGEST_ERROR]
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return None, type(error).__name__  # its text may quote the URL, which often holds a token

    def _open(self, scheme: str) -> aiohttp.ClientSession:
        # No shared limit on connections: that is how one slow endpoint would hold up the others.
        connector = aiohttp.TCPConnector(limit=0, resolver=_Resolver(), socket_factory=partial(self._socket, scheme))
        self._sessions[scheme] = session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": f"smsengine/{__version__}"},
            skip_auto_headers=("Accept", "Accept-Encoding"),
            auto_decompress=False,
        )
        return session

    def _socket(self, scheme: str, target: AddrInfoType) -> socket.socket:
        """Sees every address just before it is dialled, whether a name gave it or the URL itself."""
        family, kind, protocol, _, address = target
        if why := objection(str(address[0]), scheme, self._allowed):
            raise PermissionError(13, why)
        return socket.socket(family, kind, protocol)

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()
