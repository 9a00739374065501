"""A message as the SUBMITs of one channel."""

import random

from msgspec import Struct

from smsengine.cmpp import text
from smsengine.cmpp.packets import Submit
from smsengine.sending.message import Message
from smsengine.sending.outlets import UnsendableError
from smsengine.sending.snapshot import Channel

_LONGEST_SENDER = 21


class Part(Struct, gc=False):
    """One SUBMIT, from its commit until the carrier has answered it."""

    message: Message
    attempt: int
    packet: Submit
    written_at: int | None = None
    throttles: int = 0
    is_overdue: bool = False  # reported as lost, though its answer may still come


class Cutter:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._fmt = text.GBK if channel.encoding == "gbk" else text.UCS2
        self._service_id, self._msg_src = channel.service_id.encode(), channel.msg_src.encode()
        self._fee_type, self._fee_code = channel.fee_type.encode(), channel.fee_code.encode()
        self._reference = random.randrange(256)  # a handset joins parts by it, so a restart must not repeat it

    def cut(self, message: Message, attempt: int) -> list[Part]:
        channel = self._channel
        sender = (channel.src_id + message.extension).encode()
        if len(sender) > _LONGEST_SENDER:
            raise UnsendableError(f"its sender number on {channel.name} would have {len(sender)} digits; 21 fit")
        fmt = text.FLASH | text.UCS2 if message.fmt & text.FLASH else self._fmt
        if channel.carrier_signs == "no":
            fmt, contents = text.split(message.content, fmt, self._reference)
        else:
            signature, bracket, body = message.content.partition("】")
            fmt, contents = text.split(body, fmt, self._reference, signature + bracket, channel.carrier_signs)
        total, number, parts = len(contents), message.address.encode(), []
        self._reference += total > 1
        for place, content in enumerate(contents, 1):
            # By position, in the order of the wire: keywords would double the cost of this hot line.
            packet = Submit(
                0, 0, total, place, 1, 0, self._service_id, 2, b"", b"", 0, total > 1, fmt, self._msg_src,
                self._fee_type, self._fee_code, b"", b"", sender, 1, number, b"", content,
            )  # fmt: skip
            parts.append(Part(message, attempt, packet))
        return parts
