"""Handing a stored file to a browser, for both portals."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import quote

import trio
from msgspec import Struct
from quart import Response

from admin_ui import decoding
from admin_ui.area import Area
from admin_ui.routes import Route
from admin_ui.visit import Visit
from smsengine.access import audit
from smsengine.access.audit import Change
from smsengine.access.roles import Permission
from smsengine.errors import say
from smsengine.files.store import open_store
from smsengine.logs import scrub
from smsengine.storage.connection import Row

_CHUNK = 256 << 10
# Nothing in a file may run. A browser's own viewers of pictures and PDFs need these three.
_POLICY = "default-src 'none'; img-src 'self'; object-src 'self'; style-src 'unsafe-inline'; frame-ancestors 'none'"


class Manner(Struct):
    preview: bool = False  # show a picture or a PDF in the browser


def add_download(area: Area, permission: Permission, entitled: Callable[[Visit, int], Awaitable[Row]]) -> None:
    """The route `AREA.download`. `entitled` gives the file's row, or refuses."""

    async def respond(visit: Visit, file_id: int) -> Response:
        manner = decoding.read_pairs(Manner, visit.request.args.items(multi=True))
        file = await entitled(visit, file_id)
        inline = manner.preview and file["media_type"].startswith(("image/", "application/pdf"))
        if file["has_numbers"] or not inline:  # a picture on a page is no export
            await _audit(visit, file)
        body = _chunks(visit, file)
        await anext(body)  # so that a store which fails does so before the status is sent
        return _response(file, body, inline=inline)

    name, title, path = f"{area.name}.download", say("Download a file"), "/files/<id:file_id>"
    route = Route(
        name=name, kind="export", path=path, title=title, permission=permission, respond=respond, input=Manner
    )
    area.routes.append(route)


async def _chunks(visit: Visit, file: Row) -> AsyncIterator[bytes]:
    with contextlib.ExitStack() as closing:
        stream = await trio.to_thread.run_sync(
            lambda: closing.enter_context(open_store(visit.config).open(file["key"]))
        )
        yield b""
        while chunk := await trio.to_thread.run_sync(stream.read, _CHUNK):
            yield chunk


async def _audit(visit: Visit, file: Row) -> None:
    reveals = file["has_numbers"] and visit.portal.name == "admin"
    detail = {"purpose": file["purpose"], "size": file["size"]}
    visit.act_as(visit.user.name, visit.user.user_id)
    async with visit.database.transaction() as db:
        change = Change("revealed" if reveals else "exported", "file", file["id"], scrub(file["name"]), detail)
        await audit.record(db, visit.actor, change)


def _response(file: Row, body: AsyncIterator[bytes], *, inline: bool) -> Response:
    response = Response(body, content_type=file["media_type"])
    response.timeout = None
    response.content_length = file["size"]
    manner = "inline" if inline else "attachment"
    response.headers["Content-Disposition"] = f"{manner}; filename*=UTF-8''{quote(file['name'], safe='')}"
    response.headers["Content-Security-Policy"] = _POLICY
    return response
