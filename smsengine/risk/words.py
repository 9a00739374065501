"""Sensitive words: the list, and the check that finds one in a text."""

import string
from collections.abc import Iterable
from typing import Annotated, Literal

import trio
from ahocorasick_rs import AhoCorasick
from msgspec import Meta, Struct

from smsengine.access import audit
from smsengine.access.audit import Actor, Change
from smsengine.access.inputs import Invalid, Switch, require
from smsengine.access.records import lock_configuration
from smsengine.errors import say
from smsengine.sending.message import Message, Refusal, Stat
from smsengine.sending.snapshot import Application
from smsengine.storage.connection import Connection, Db, Row
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
MAX_WORDS = 200_000
_PUNCTUATION = string.punctuation + " 。、【】《》“”‘’—…·"
_FULL_WIDTH = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
_HALF_WIDTH = str.maketrans({full: half for half, full in _FULL_WIDTH.items()} | {0x3000: 0x20})
Level = Literal["block", "warn"]  # a word that only warns stops nothing, and is pointed out to reviewers
Category = Annotated[str, Meta(max_length=50)]


class Grade(Struct, frozen=True, kw_only=True):
    """What is None stays as it is, and for a new word means no category and `block`."""

    category: Category | None = None
    level: Level | None = None


class WordFilter:
    """Finds a word in any case, and with its letters and digits all in half or all in full width."""

    def __init__(self, words: list[str]) -> None:
        self._words = words + [wide for word in words if (wide := word.translate(_FULL_WIDTH)) != word]
        self._cased = any(word != word.upper() for word in words)
        self._search = AhoCorasick(self._words, store_patterns=False).find_matches_as_indexes if words else None

    def find(self, text: str) -> str | None:
        if self._search and (found := self._search(text.lower() if self._cased else text)):
            return self._words[found[0][0]]
        return None

    def check(self, message: Message, _application: Application) -> Refusal | None:
        if found := self.find(message.content):
            return Refusal(Stat.SENSITIVE_WORD, f'The text contains the sensitive word "{found}".', "filtered")
        return None


_built: dict[Level, tuple[str, WordFilter]] = {}  # with the stamp of its list


async def load_filter(db: Db, level: Level = "block") -> WordFilter:
    """Building one from a long list holds up the whole process, so the last is kept until the list changes."""
    known, built = _built.get(level, (None, WordFilter([])))
    stamp, words = await db.fetchrow(Q.all_words, level=level, known=known)
    if words is not None:
        built = await trio.to_thread.run_sync(WordFilter, words)
        if stamp:
            _built[level] = stamp, built
    return built


def fold(written: str) -> str:
    return written.strip().translate(_HALF_WIDTH).lower()


def word(written: str, key: str = "") -> str:
    """A word as it is stored."""
    text = fold(written)
    if not (0 < len(text) <= 100 and text.isprintable()):
        raise Invalid(key, say("{text!r} is not 1 to 100 visible characters", text=written[:40]))
    if not text.strip(_PUNCTUATION):
        raise Invalid(key, say("{text!r} is only punctuation, which would stop ordinary texts", text=written[:40]))
    return text


async def _stored(words: Iterable[str]) -> list[str]:
    return await trio.to_thread.run_sync(lambda: [word(each) for each in words])


async def add_words(
    db: Connection, actor: Actor, words: Iterable[str], grade: Grade | None = None, *, enable: bool = True
) -> int:
    """Returns how many were new, were graded anew or, with `enable`, had been disabled."""
    await lock_configuration(db)
    listed, given = await _stored(words), _given(grade or Grade())
    added = await db.fetchval(Q.switch_words, words=listed, active=True) if enable else []
    added += await db.fetchval(Q.grade_words, words=listed, **given)
    added = list(dict.fromkeys(added + await db.fetchval(Q.add_words, words=listed, **given)))
    too_many = say("there may be at most {most:,} sensitive words", most=MAX_WORDS)
    require(await db.fetchval(Q.count_words) <= MAX_WORDS, "", too_many)
    told = {key: value for key, value in given.items() if value}
    return await audit.record_count(db, actor, "added", "sensitive words", len(added), first=added[:5], **told)


def _given(grade: Grade) -> dict[str, str | None]:
    return {"category": grade.category and grade.category.strip(), "level": grade.level}


async def set_grade(db: Connection, actor: Actor, row: Row, grade: Grade) -> None:
    await lock_configuration(db)
    if await db.fetchval(Q.grade_words, words=[row["word"]], **(given := _given(grade))):
        detail = {key: [row[key], value] for key, value in given.items() if value not in (None, row[key])}
        await audit.record(db, actor, Change("changed", "sensitive words", None, row["word"], detail))


async def set_status(db: Connection, actor: Actor, stored: str, status: Switch) -> None:
    await lock_configuration(db)
    if await db.fetchval(Q.switch_words, words=[stored], active=status == "active"):
        await audit.record_status(db, actor, "sensitive words", stored, status)


async def remove_words(db: Connection, actor: Actor, words: Iterable[str]) -> int:
    await lock_configuration(db)
    removed = await db.fetchval(Q.remove_words, words=await _stored(words))
    return await audit.record_count(db, actor, "removed", "sensitive words", len(removed), first=removed[:5])
