"""The API's routes, declared once for the server and for the OpenAPI document."""

from collections.abc import Awaitable, Callable
from typing import Any

from msgspec import Struct

from smsengine.delivery import notices
from smsengine.intake.api import reading, shapes
from smsengine.intake.api.signing import Caller
from smsengine.sending.engine import Engine
from smsengine.sending.snapshot import Capability

PREFIX = "/api/openapi/v1/"


class Route(Struct, frozen=True, kw_only=True):
    name: str
    method: str
    path: str  # under the prefix
    summary: str
    capability: Capability
    answer: type
    body: type | None = None  # a route with a body sends messages, and needs an Idempotency-Key
    largest_body: int = 1024
    query: type | None = None
    handler: Callable[[Engine, Caller, Any], Awaitable[object]] | None = None  # given the path's id, or the query


ROUTES = (
    Route(name="sendMessage", method="POST", path="sms/messages", summary="Send one message",
          capability="send", body=shapes.NewMessage, largest_body=64 * 1024, answer=shapes.Accepted),
    Route(name="sendBatch", method="POST", path="sms/batches", summary="Send up to 1,000 messages",
          capability="send", body=shapes.NewBatch, largest_body=16 * 1024 * 1024, answer=shapes.Results),
    Route(name="getMessage", method="GET", path="sms/messages/{id}", summary="A message's status",
          capability="query", handler=reading.message, answer=shapes.MessageState),
    Route(name="cancelMessage", method="POST", path="sms/messages/{id}/cancel", summary="Cancel what has not left",
          capability="send", handler=reading.cancel, answer=shapes.MessageState),
    Route(name="pullReceipts", method="GET", path="sms/receipts", summary="Receipts since a cursor, oldest first",
          capability="query", handler=reading.receipts, query=shapes.ReceiptsQuery, answer=shapes.Receipts),
    Route(name="listUplinks", method="GET", path="sms/uplinks", summary="What handsets have written",
          capability="uplink_query", handler=reading.uplinks, query=shapes.UplinksQuery, answer=shapes.Uplinks),
    Route(name="getUplink", method="GET", path="sms/uplinks/{id}", summary="One uplink",
          capability="uplink_query", handler=reading.uplink, answer=notices.Uplink),
    Route(name="getBalance", method="GET", path="sms/balance", summary="The tenant's balance",
          capability="query", handler=reading.balance, answer=shapes.Balance),
)  # fmt: skip
