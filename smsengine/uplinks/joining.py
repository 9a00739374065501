"""From carriers' packets to whole uplinks. No I/O."""

import hashlib
from collections.abc import Iterable
from typing import Final
from uuid import UUID

from msgspec import Struct

from smsengine.cmpp import text
from smsengine.uplinks.uplink import Uplink

GAP: Final = "[...]"  # stands in the text for parts that never came


class Part(Struct):
    """Up to `content`, a row of `uplink_parts`."""

    id: int
    carrier_id: int
    channel_id: int
    fmt: int
    udhi: int
    address: str
    dest_id: str
    service_id: str
    content: bytes

    place: text.Place | None = None
    body: bytes = b""
    fault: str | None = None

    def __post_init__(self) -> None:
        try:
            self.place, self.body = text.strip_header(self.udhi, self.content)
        except text.UnreadableError as error:
            self.body, self.fault = self.content, str(error)

    def fingerprint(self, gateway: object) -> UUID:
        """The same for a carrier's repeat. Without a Msg_Id, a repeat cannot be told from a second "Y"."""
        return _hash(gateway, self.carrier_id or (self.id,), self.address, self.dest_id, self.content)

    def whole(self, gateway: object) -> UUID:
        """The same for all parts of one long message."""
        return _hash(gateway, self.address, self.dest_id, self.place and self.place[:2])


def _hash(*values: object) -> UUID:
    return UUID(bytes=hashlib.blake2b(repr(values).encode(), digest_size=16).digest())


def gather(parts: Iterable[Part]) -> tuple[list[Uplink], list[Part]]:
    """The uplinks that parts with one `whole` make, and the parts that must wait for more."""
    uplinks: list[Uplink] = []
    held: dict[int, Part] = {}
    for part in sorted(parts, key=lambda part: part.id):
        assert part.place
        if earlier := held.get(part.place.number):
            if earlier.body == part.body:
                continue
            uplinks.append(join(list(held.values())))  # the handset has reused the reference for another message
            held = {}
        held[part.place.number] = part
        if len(held) == part.place.total:
            uplinks.append(join(list(held.values())))
            held = {}
    return uplinks, list(held.values())


def join(parts: list[Part]) -> Uplink:
    """One uplink from a whole packet, or from those parts of a long message that there are."""
    first = min(parts, key=lambda part: part.id)
    total = first.place.total if first.place else 1
    numbered = sorted(((part.place.number if part.place else 1, part) for part in parts), key=lambda pair: pair[0])
    missing = total - len(parts)
    faults = [f"only {len(parts)} of its {total} parts came"] if missing else []
    words = None
    if first.fault:
        faults.append(first.fault)
    else:
        try:
            words = _decode(dict(numbered), total)
        except text.UnreadableError as error:
            faults.append(str(error))
    return Uplink(
        id=first.id,
        carrier_id=first.carrier_id,
        channel_id=first.channel_id,
        address=first.address,
        dest_id=first.dest_id,
        service_id=first.service_id,
        fmt=numbered[0][1].fmt,
        udhi=first.fault is not None,
        content=b"".join(part.body for _, part in numbered),
        text=words,
        parts=total,
        missing=missing,
        fault="; ".join(faults) or None,
    )


def _decode(parts: dict[int, Part], total: int) -> str:
    """Neighbours of one format are joined as bytes first, since a part may end inside a character."""
    runs: list[tuple[int | None, bytearray]] = []
    for number in range(1, total + 1):
        fmt, body = (part.fmt, part.body) if (part := parts.get(number)) else (None, b"")
        if not runs or runs[-1][0] != fmt:
            runs.append((fmt, bytearray()))
        runs[-1][1].extend(body)
    return "".join(GAP if fmt is None else text.decode(fmt, bytes(run)) for fmt, run in runs)
