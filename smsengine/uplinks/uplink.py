"""An uplink, and the DELIVER packets and the webhook event that hand it to an application."""

from typing import Final, Literal

from msgspec import Struct

from smsengine import clock
from smsengine.cmpp import stamps, text
from smsengine.delivery import notices
from smsengine.messages.deliveries import Packet, webhook
from smsengine.sending.snapshot import Application

UplinkStatus = Literal["matched", "claimed", "ambiguous", "unmatched", "dismissed"]

_PIECE: Final = 134  # bytes of content beside a UDH
_msg_ids = stamps.MsgIds(node=0)


class Uplink(Struct):
    """These are the columns of `uplinks`, which explains them."""

    id: int
    carrier_id: int
    channel_id: int
    address: str
    dest_id: str
    service_id: str
    fmt: int
    udhi: bool
    content: bytes
    text: str | None
    parts: int = 1
    missing: int = 0
    fault: str | None = None
    status: UplinkStatus = "unmatched"
    candidates: list[int] = []
    hints: list[int] = []
    tenant_id: int | None = None
    application_id: int | None = None
    message_id: int | None = None
    customer_src_id: str | None = None
    customer_service_id: str | None = None
    msg_ids: list[int] | None = None


def packets(uplink: Uplink, application: Application) -> list[Packet]:
    """What the application is owed. The Msg_Ids are made once and noted on the uplink, so a resend repeats them."""
    event = notices.uplink(uplink.id, uplink.message_id, uplink.address, uplink.customer_src_id, uplink.text)
    posts = webhook(application, "uplink_webhook", uplink.id, uplink.address, event)
    if not application.cmpp_enabled:
        return posts
    fmt, contents = _cut(uplink)
    if uplink.msg_ids is None:
        first = _msg_ids.take(clock.now(), len(contents))
        uplink.msg_ids = [stamps.signed(first + place) for place in range(len(contents))]
    return posts + [
        Packet(
            application_id=application.id,
            subject_id=uplink.id,
            msg_id=msg_id,
            address=uplink.address,
            src_id=uplink.customer_src_id or "",
            service_id=uplink.customer_service_id or "",
            retry=application.retry_uplinks,
            fmt=fmt,
            udhi=uplink.udhi or len(contents) > 1,
            content=content,
        )
        for msg_id, content in zip(uplink.msg_ids, contents, strict=True)
    ]


def _cut(uplink: Uplink) -> tuple[int, list[bytes]]:
    content, reference = uplink.content, uplink.id % 251
    if uplink.parts == 1:
        return uplink.fmt, [content]
    if uplink.text is not None:
        return text.split(uplink.text, uplink.fmt, reference)
    pieces = [content[at : at + _PIECE] for at in range(0, len(content), _PIECE)]
    if len(pieces) < 2:
        return uplink.fmt, [content]
    header = bytes((5, 0, 3, reference, len(pieces)))
    return uplink.fmt, [header + bytes((number,)) + piece for number, piece in enumerate(pieces, 1)]
