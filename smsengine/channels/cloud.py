"""What the cloud SMS vendors share: they send only their own templates, which they review."""

from collections.abc import Awaitable, Callable
from time import monotonic
from typing import Annotated, Literal, TypeVar

from msgspec import Meta

from smsengine.channels.http import HttpVendor
from smsengine.channels.vendor import S, Settings, VendorError, Verdict, tidy
from smsengine.content.templates import VARIABLE
from smsengine.sending.message import Message, Stat
from smsengine.sending.snapshot import VendorTemplate
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
Review = tuple[Literal["pending", "approved", "rejected"], str]  # with the vendor's reason
_PENDING_SECONDS = 60


class CloudOptions(Settings, frozen=True, kw_only=True):
    extensions: bool = False  # the vendor must have switched them on
    pull_seconds: Annotated[float, Meta(ge=0, le=86400)] = 0  # between asking for receipts; 0 for callbacks alone
    review_seconds: Annotated[float, Meta(ge=0.1, le=86400)] = 600


C = TypeVar("C", bound=CloudOptions)


def values_in(text: str, template: VendorTemplate) -> dict[str, str] | None:
    """The vendor's variables, if the text is this template filled in."""
    head, *pieces = VARIABLE.split(template.content)
    names, ours, start = VARIABLE.findall(template.content), dict[str, str](), len(head)
    if not text.startswith(head) or (not pieces and text != head):
        return None
    for place, (name, piece) in enumerate(zip(names, pieces, strict=True), 1):
        end = len(text) - len(piece) if place == len(pieces) else text.find(piece, start + 1)
        value = text[start:end]
        if end <= start or not text.startswith(piece, end) or ours.setdefault(name[2:-1], value) != value:
            return None
        start = end + len(piece)
    return {theirs: ours[our] for theirs, our in template.variables}


def stat_of(is_delivered: bool, code: str) -> str:
    """A failure keeps the carrier's code if that fits a CMPP receipt and cannot be taken for anything else."""
    if is_delivered:
        return Stat.DELIVERED
    is_usable = 0 < len(code) <= 7 and code.isascii() and code not in (Stat.DELIVERED, Stat.ACCEPTED, "UNKNOWN")
    return code if is_usable else Stat.UNDELIVERED


class CloudSms(HttpVendor[C, S]):
    ends_as = "receipt"
    maps_templates = True
    callbacks = ("receipts", "uplinks")

    def mapped(self, message: Message) -> tuple[VendorTemplate, dict[str, str]]:
        template = (self.channel.templates or {}).get(message.template_id or 0)
        if template is None or (values := values_in(message.content, template)) is None:
            raise VendorError(Verdict("refused", "NO_MAPPING", "its text fits no approved mapping", False))
        return template, values

    async def review_of(self, code: str) -> Review:
        raise NotImplementedError

    async def pull(self) -> None:
        raise NotImplementedError

    def chores(self) -> list[tuple[Callable[[], Awaitable[None]], float]]:
        next_look: dict[tuple[int, str], float] = {}

        async def follow_reviews() -> None:
            """A new mapping is asked about at once."""
            fetch, seconds = self.surroundings.fetch, self.options.review_seconds
            for id_, code in await fetch(Q.mapped_codes, channel_id=self.channel.id):
                if monotonic() >= next_look.get((id_, code), 0):
                    next_look[id_, code] = monotonic() + min(seconds, _PENDING_SECONDS)
                    status, reason = await self.review_of(code)
                    await fetch(Q.set_review, id=id_, code=code, status=status, reason=tidy(reason))
                    if status != "pending":
                        next_look[id_, code] = monotonic() + seconds

        pulling = [(self.pull, self.options.pull_seconds)] if self.options.pull_seconds else []
        return [(follow_reviews, min(self.options.review_seconds, 2)), *pulling]
