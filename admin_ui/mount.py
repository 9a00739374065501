"""Puts the portals on a node's web listener. Nothing of them is loaded before the first visitor comes."""

import contextlib
import importlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

import trio
from quart import Response
from quart_trio import QuartTrio

from admin_ui.visit import Platform
from smsengine.config import Config
from smsengine.storage.database import Connection, Database
from smsengine.storage.secrets import Vault

if TYPE_CHECKING:
    from admin_ui.portal import Portal
    from smsengine.node import Node

POOL_SIZE = 6
MAX_REQUEST = 11 << 20  # a file of 10 MB, and the rest of its form


class _Pool(Database):
    """The portals' own connections, so that a slow search never keeps one from the engine."""

    async def connect(self, **server_settings: object) -> Connection:
        # Planned with its values, a query loses the filters that are not in use, and finds its index.
        return await super().connect(plan_cache_mode="force_custom_plan", **server_settings)


@contextlib.contextmanager
def portals(app: QuartTrio, config: Config, database: Database, vault: Vault, node: "Node") -> Iterator[None]:
    platform = Platform(config, _Pool(database.url, POOL_SIZE), vault, node)
    loading = trio.Lock()
    portal: Portal | None = None

    async def operator(rest: str = "") -> Response:
        nonlocal portal
        async with loading:
            portal = portal or await trio.to_thread.run_sync(_load)
        return await portal.handle(platform)

    async def front_door() -> Response:
        return Response("", 302, {"Location": "/admin/"})

    app.config["MAX_CONTENT_LENGTH"] = MAX_REQUEST
    app.config["MAX_FORM_MEMORY_SIZE"] = 1 << 20
    for rule in "/", "/admin":
        app.add_url_rule(rule, view_func=front_door)
    for rule in "/admin/", "/admin/<path:rest>", "/api/admin/<path:rest>":
        app.add_url_rule(rule, view_func=operator, methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
    with contextlib.closing(platform.database):
        yield


def _load() -> "Portal":
    portal: Portal = importlib.import_module("admin_ui.portal").operator_portal()
    return portal
