"""What the cloud SMS vendors share: they send only their own templates, which they review."""

import re
from collections.abc import Awaitable, Callable
from functools import partial
from time import monotonic
from typing import Annotated, ClassVar, Literal, TypeVar

from msgspec import Meta, Struct

from smsengine import clock
from smsengine.channels.vendors.http import HttpVendor
from smsengine.channels.vendors.vendor import S, Settings, VendorError, Verdict, tidy
from smsengine.content.templates import VARIABLE
from smsengine.sending.message import Message, Stat
from smsengine.sending.snapshot import VendorTemplate
from smsengine.storage.connection import Row
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
OVERDUE_SECONDS = 600  # from when a receipt is asked for, in case it was lost on its way
_PENDING_SECONDS = 60
_ASKED_A_ROUND = 100


class Review(Struct):
    status: Literal["pending", "approved", "rejected", "differs"]
    reason: str = ""
    wording: str = ""  # the vendor's, without a signature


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
    variable: ClassVar[re.Pattern[str]]  # in the vendor's wording; it captures the name
    _asked_to = 0

    def mapped(self, message: Message) -> tuple[VendorTemplate, dict[str, str]]:
        template = (self.channel.templates or {}).get(message.template_id or 0)
        if template is None or (values := values_in(message.content, template)) is None:
            raise VendorError(Verdict("refused", "NO_MAPPING", "its text fits no approved mapping", False))
        return template, values

    async def review_of(self, code: str) -> Review:
        raise NotImplementedError

    async def ask_about(self, awaited: Row) -> None:
        """Store the receipt of this row of `awaiting_receipts`, if the vendor has it."""
        raise NotImplementedError

    async def pull(self) -> None:
        await self._chase(0)

    async def _chase(self, older_than: float) -> None:
        """Each round asks about the next few messages that await a receipt."""
        before = clock.now() - int(older_than * clock.SECOND)
        page = {"channel_id": self.channel.id, "after": self._asked_to, "before": before, "size": _ASKED_A_ROUND}
        rows = await self.surroundings.fetch(Q.awaiting_receipts, **page)
        for row in rows:
            self._asked_to = row["id"]  # first, so that one which always fails does not hide the rest
            await self.ask_about(row)
        if len(rows) < _ASKED_A_ROUND:
            self._asked_to = 0

    def names_of(self, variables: list[str]) -> dict[str, str]:
        """Our name for each of the vendor's."""
        return dict(each.partition("=")[::2] for each in variables)

    async def _review(self, mapping: Row) -> Review:
        """The handset must get the very text that was checked, billed and traced."""
        review, names = await self.review_of(mapping["code"]), self.names_of(mapping["variables"])
        wording = self.variable.sub(lambda found: f"${{{names.get(found[1], '?')}}}", review.wording)
        if review.status == "approved" and (sent := f"【{mapping['sign_name']}】{wording}") != mapping["content"]:
            return Review("differs", sent)
        return review

    def chores(self) -> list[tuple[Callable[[], Awaitable[None]], float]]:
        looked: dict[int, tuple[object, float]] = {}

        async def follow_reviews() -> None:
            """A new or changed mapping is asked about at once."""
            fetch, seconds = self.surroundings.fetch, self.options.review_seconds
            for mapping in await fetch(Q.mappings_of, channel_id=self.channel.id):
                facts = {key: mapping[key] for key in ("id", "code", "content", "variables")}
                known, at = looked.get(mapping["id"], (None, 0.0))
                pause = min(seconds, _PENDING_SECONDS) if mapping["status"] == "pending" else seconds
                if known != facts or monotonic() >= at + pause:
                    looked[mapping["id"]] = facts, monotonic()
                    review = await self._review(mapping)
                    await fetch(Q.set_review, **facts, status=review.status, reason=tidy(review.reason, 600))

        chasing = partial(self._chase, OVERDUE_SECONDS), OVERDUE_SECONDS / 10
        pulling = [(self.pull, self.options.pull_seconds)] if self.options.pull_seconds else []
        return [(follow_reviews, min(self.options.review_seconds, 2)), chasing, *pulling]
