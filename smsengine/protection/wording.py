"""The line with which a marketing text must end."""

import re
import unicodedata
from collections.abc import Collection
from functools import lru_cache

from smsengine.access.inputs import Invalid
from smsengine.errors import say
from smsengine.protection.settings import InForce, bare_reply, in_force
from smsengine.sending.message import MessageClass
from smsengine.storage.connection import Db
from smsengine.tenants.applications import APPLICATIONS

_STOP = "(?:退订|拒收|退定|取消订阅|取消|屏蔽)"
_REPLY = "(?:回复|回|发送|发)"
_LINE = (
    "{stop}(?:短信|信息)?(?:请|可)?(?:直接)?{reply}(?:字母)?(?:{words})(?:即可)?"  # 拒收请回复R
    "|{reply}(?:字母)?(?:{words})(?:即可|可)?{stop}(?:短信|信息)?"  # 回TD退订
    "|(?<![A-Z])(?:{letters}){stop}|{stop}(?:{letters})"  # TD退订
    "|{reply}(?:{spoken})(?:即可)?"  # 回复退订
    "|REPLY(?:{words})TO(?:OPTOUT|UNSUBSCRIBE|STOP)"
)


def has_opt_out_line(content: str, words: Collection[str] = InForce().opt_out_words) -> bool:
    """Whether it ends by offering a reply that really is one of the `words`."""
    usual, pattern = _lines(tuple(words))
    if content.endswith(usual):  # nearly every message, at a hundredth of the cost
        return True
    ending = _letters(bare_reply(content[-80:].replace("}", "}0")))  # a variable at the end is no punctuation
    return pattern.search(ending) is not None


def usual_line(word: str) -> str:
    return f"拒收请回复{word}"


@lru_cache(16)
def _lines(written: tuple[str, ...]) -> tuple[tuple[str, ...], re.Pattern[str]]:
    words = [_letters(word) for word in written]
    line = _LINE.format(
        stop=_STOP,
        reply=_REPLY,
        words=_any_of(words),
        letters=_any_of([word for word in words if word.isascii()]),
        spoken=_any_of([word for word in words if not word.isascii()]),
    )
    usual = tuple(usual_line(word) + stop for word in written for stop in ("", "。"))
    return usual, re.compile(f"(?:{line})$")


def _letters(text: str) -> str:
    """Without spaces and quotation marks. Other punctuation stays apart from Latin letters, so a link ends no word."""
    text = "".join(each if each.isalnum() else " " for each in unicodedata.normalize("NFKC", text))
    return re.sub("(?<=[A-Z]) +(?=[A-Z]{1,2}[^ -~])", "0", text).replace(" ", "")


def _any_of(words: list[str]) -> str:
    return "|".join(map(re.escape, words)) or "(?!)"


async def require_opt_out_line(
    db: Db, application_id: int, message_class: MessageClass | None, content: str, key: str = "content"
) -> None:
    """A `message_class` of None stands for the application's."""
    if (message_class or (await APPLICATIONS.row(db, application_id))["message_class"]) != "marketing":
        return
    settings = await in_force(db, application_id)
    words = settings.opt_out_words
    if settings.opt_out_line and not has_opt_out_line(content, words):
        example = usual_line(words[0])
        raise Invalid(key, say("marketing must end with an opt-out line, such as {example}", example=example))
