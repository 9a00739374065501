"""What the kinds that speak HTTP share: a pool of connections, and an access token."""

import asyncio
import ipaddress
from collections.abc import Awaitable, Callable, Mapping
from time import monotonic
from types import SimpleNamespace
from typing import Annotated, Any

import aiohttp
from msgspec import Meta
from yarl import URL

from smsengine import __version__
from smsengine.access.inputs import require
from smsengine.channels.payloads import is_url
from smsengine.channels.tls import client_context
from smsengine.channels.vendors.vendor import Job, O, S, Vendor, VendorError, Verdict
from smsengine.delivery.posting import Resolver

Endpoint = Annotated[str, Meta(max_length=300)]
JSON = {"Content-Type": "application/json"}
LONGEST_ANSWER = 1 << 20


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def require_endpoint(endpoint: str, key: str = "options.endpoint") -> None:
    """Requests carry secrets, so they leave the machine only over TLS."""
    is_safe = is_url(endpoint) and (endpoint.startswith("https://") or is_loopback(URL(endpoint).host or ""))
    require(is_safe, key, "expected an https:// address, or an http:// one on this machine")


async def _connected(_session: object, context: SimpleNamespace, _details: object) -> None:
    if job := context.trace_request_ctx["job"]:
        job.writing()


class HttpVendor(Vendor[O, S]):
    _session: aiohttp.ClientSession | None = None

    async def request(
        self, method: str, url: URL, *, headers: Mapping[str, str] | None = None, body: Any = None,
        job: Job | None = None,
    ) -> tuple[int, bytes]:  # fmt: skip
        """The answer's status and body. `job` is given with the one request that carries its message."""
        self._session = self._session or _open_session()
        async with (
            asyncio.timeout(self.channel.answer_seconds),
            self._session.request(
                method, url, headers=headers, data=body, allow_redirects=False, trace_request_ctx={"job": job}
            ) as answer,
        ):
            content = b""
            async for chunk in answer.content.iter_any():
                if len(content := content + chunk) > LONGEST_ANSWER:
                    raise aiohttp.ClientPayloadError
        # A proxy in front of the vendor answers in its own way. Only these two say that nothing was passed on.
        if answer.status in (429, 503) and not content.lstrip().startswith(b"{"):
            raise VendorError(Verdict("passing", f"HTTP {answer.status}"))
        return answer.status, content

    async def close(self) -> None:
        if session := self._session:
            self._session = None
            await session.close()


def _open_session() -> aiohttp.ClientSession:
    watch = aiohttp.TraceConfig()
    watch.on_connection_create_end.append(_connected)
    watch.on_connection_reuseconn.append(_connected)
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, resolver=Resolver(), ssl=client_context()),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": f"smsengine/{__version__}"},
        timeout=aiohttp.ClientTimeout(),
        trace_configs=[watch],
    )


class Token:
    """Fetched by one request for all, and again shortly before it ends or once the vendor has refused it."""

    def __init__(self, fetch: Callable[[], Awaitable[tuple[str, float]]]) -> None:
        self._fetch = fetch  # gives it, and its life in seconds
        self._lock = asyncio.Lock()
        self._token, self._until = "", 0.0

    async def use(self, send: Callable[[str], Awaitable[Verdict]], refusals: tuple[str, ...], job: Job) -> Verdict:
        """Send, and once more with a new token if the verdict's code is one of `refusals`."""
        verdict = await send(token := await self._current())
        if verdict.fate != "passing" or verdict.code not in refusals:
            return verdict
        job.written_at = None  # the vendor has said that it lacks the message
        if token == self._token:
            self._until = 0
        return await send(await self._current())

    async def _current(self) -> str:
        async with self._lock:
            if monotonic() >= self._until:
                self._token, seconds = await self._fetch()
                self._until = monotonic() + 0.9 * seconds
            return self._token
