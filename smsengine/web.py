"""The `[web]` listener: health, metrics, and whatever is mounted beside them."""

import logging
import socket
import ssl
from collections.abc import Callable

import hypercorn
import hypercorn.trio
import trio
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, ProcessCollector, generate_latest
from quart import Response, request
from quart_trio import QuartTrio

from smsengine.cmpp.connection import explain
from smsengine.config import Address, HttpListener, WebConfig
from smsengine.errors import UserError
from smsengine.metrics import Metrics


def bind(address: Address, purpose: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server((address.host, address.port), family=family)
    except OSError as error:
        raise UserError(f"Cannot listen for {purpose} on {address}: {explain(error)}.") from None


def tls_context(listener: HttpListener) -> ssl.SSLContext | None:
    if not listener.tls_certificate:
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:  # with no password OpenSSL would ask the terminal for an encrypted key's
        context.load_cert_chain(listener.tls_certificate, listener.tls_key, password="")
    except OSError as error:
        cause = "expected a PEM certificate and its unencrypted key" if isinstance(error, ssl.SSLError) else None
        raise UserError(
            f"Cannot use {listener.tls_certificate} and {listener.tls_key}: {cause or error.strerror}."
        ) from None
    return context


def make_app(config: WebConfig, is_ready: Callable[[], bool], metrics: Metrics) -> QuartTrio:
    app = QuartTrio("smsengine", static_folder=None)
    registry = CollectorRegistry()
    registry.register(metrics)
    ProcessCollector(registry=registry)

    @app.get("/healthz")
    async def healthz() -> Response:
        return Response("ok\n", mimetype="text/plain")

    @app.get("/readyz")
    async def readyz() -> Response:
        if is_ready():
            return Response("ready\n", mimetype="text/plain")
        return Response("not ready: the database is away, or the node is stopping\n", 503, mimetype="text/plain")

    @app.get("/metrics")
    async def show_metrics() -> Response:
        # The socket's own address: a forwarded one is only the caller's word.
        if not config.metrics_allow.allows((request.scope.get("client") or ("",))[0]):
            return Response("this address is not in web.metrics_allow\n", 403, mimetype="text/plain")
        await metrics.refresh()
        return Response(generate_latest(registry), content_type=CONTENT_TYPE_LATEST)

    return app


async def serve(
    app: QuartTrio,
    listener: socket.socket,
    web: WebConfig,
    task_status: trio.TaskStatus[object] = trio.TASK_STATUS_IGNORED,
) -> None:
    config = hypercorn.Config()
    if tls_context(web):  # hypercorn makes its own, with less to say about a bad file
        config.certfile, config.keyfile = str(web.tls_certificate), str(web.tls_key)
        config.alpn_protocols = ["http/1.1"]
    config.bind = [f"fd://{listener.dup().detach()}"]
    config.include_server_header = False
    config.errorlog = logging.getLogger("hypercorn")
    config.errorlog.setLevel(logging.WARNING)
    await hypercorn.trio.serve(app, config, task_status=task_status)
