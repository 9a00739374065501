"""Imports a list from a file: all of it, or nothing."""

from functools import partial
from pathlib import Path
from typing import Any

from smsengine.access.audit import Actor, quote
from smsengine.access.inputs import Invalid, checked, require
from smsengine.errors import UserError, say
from smsengine.risk import blocklists, words
from smsengine.risk.words import Grade
from smsengine.routing import numbering, numberlists
from smsengine.sheets.rows import Column, Sheet, at_line
from smsengine.storage.connection import Connection
from smsengine.storage.database import Database
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
MAX_ENTRIES = 10_000_000
MAX_PREFIXES = 5000  # in one file; each has its own row of the audit log

NUMBER = Column(
    "number",
    "(mobile|phone|cell|tel|telephone)+(number|no)?s?|numbers?|msisdn|(接收|客户|用户|会员|联系|移动)?(手机|电话)号?码?|号码",
    numberlists.number,
)
_CARRIER = Column(
    "carrier", "(new|current)?(carrier|operator|network)|isp|(现|新|当前|携入)?运营商|携入方", numbering.carrier
)
_SEGMENT = Column("segment", "segments?|(手机)?号码?段", numbering.segment)
_PREFIX = Column("prefix", "prefix(es)?|(号码)?前缀|号段", numbering.checked_prefix)
_PROVINCE = Column("province", "province|省份?", numbering.province_name, leftmost=True)
_CITY = Column("city", "city|[城地]?市", numbering.city_name, free=True, required=False)
_WORD = Column("word", "(sensitive|key)?words?|(敏感|关键|屏蔽|违禁)[词字]|词[语汇条]?", words.word, free=True)

KINDS = {
    "segments": (_SEGMENT, _PROVINCE, _CITY),
    "blocked": (NUMBER,),
    "ported": (NUMBER, _CARRIER),
    "words": (_WORD,),
    "prefixes": (_PREFIX, _CARRIER),
}


def read_list(path: Path, kind: str, keys_only: bool = False) -> tuple[dict[Any, Any], list[int]]:
    """As `read_entries`, with the file's path in the error."""
    try:
        return read_entries(path, kind, keys_only)
    except Invalid as error:
        raise UserError(say("{path}: {cause}", path=path, cause=error.cause)) from None


def read_entries(path: Path, kind: str, keys_only: bool = False) -> tuple[dict[Any, Any], list[int]]:
    """Each key with its other values, and the lines that were passed over as titles."""
    columns = KINDS[kind][: 1 if keys_only else None]
    most = MAX_PREFIXES if kind == "prefixes" else MAX_ENTRIES
    entries: dict[Any, Any] = {}
    shared: dict[tuple[Any, ...], tuple[Any, ...]] = {}  # millions of rows have a few hundred different values
    sheet = Sheet(path, columns)
    for line, (key, *others) in sheet:
        values = shared.setdefault(tuple(others), tuple(others))
        if entries.setdefault(key, values) is not values:
            earlier = " ".join(entries[key]).strip()
            raise at_line(line, say("{key} is listed earlier as {earlier}", key=key, earlier=earlier))
        if len(entries) > most:
            raise Invalid("", say("has more than {most:,} entries; split it", most=most))
    return entries, sheet.titles


async def import_list(
    path: Path,
    kind: str,
    database: Database,
    application: str | None = None,
    remove: bool = False,
    grade: Grade | None = None,
) -> list[str]:
    """Returns lines that say what was read and done."""
    require(application is None or kind == "blocked", "--application", "only blocklists belong to an application")
    require(
        grade is None or (kind == "words" and not remove), "", "only words that are added have a category or a level"
    )
    entries, titles = read_list(path, kind, keys_only=remove)
    async with database.transaction() as db:
        application_id = None if application is None else await _find_application(db, application)
        change = remove_entries if remove else partial(add_entries, grade=grade and checked(grade, Grade))
        count = await change(db, Actor("import"), kind, entries, application_id)

    lines = [f"Passed over as a title: line {', '.join(map(str, titles))}."] if titles else []
    if kind == "words":  # the one list that a wrong encoding, or a title with no header below it, can slip into
        lines.append(f"The file begins with {quote(list(entries)[:5])}.")
    done, rest = ("removed", "not listed") if remove else ("added or changed", "already listed")
    return [*lines, f"Read {len(entries):,}: {count:,} {done}, {len(entries) - count:,} {rest}."]


async def add_entries(
    db: Connection,
    actor: Actor,
    kind: str,
    entries: dict[Any, Any],
    application_id: int | None,
    reason: str = "",
    grade: Grade | None = None,
) -> int:
    if kind == "blocked":
        return await blocklists.block(db, actor, entries, application_id, reason)
    if kind == "ported":
        return await numbering.add_ported(db, actor, {number: carrier for number, (carrier,) in entries.items()})
    if kind == "segments":
        return await numbering.add_segments(db, actor, entries)
    if kind == "prefixes":
        return await numbering.set_prefixes(db, actor, {prefix: carrier for prefix, (carrier,) in entries.items()})
    return await words.add_words(db, actor, entries, grade)


async def remove_entries(
    db: Connection, actor: Actor, kind: str, entries: dict[Any, Any], application_id: int | None
) -> int:
    if kind == "blocked":
        return await blocklists.unblock(db, actor, entries, application_id)
    if kind == "ported":
        return await numbering.remove_ported(db, actor, entries)
    if kind == "segments":
        return await numbering.remove_segments(db, actor, entries)
    if kind == "prefixes":
        return await numbering.set_prefixes(db, actor, dict.fromkeys(entries))
    return await words.remove_words(db, actor, entries)


async def _find_application(db: Connection, written: str) -> int:
    found = await db.fetch(Q.find_applications, written=written) if written.isprintable() else []
    name = quote(written)
    require(found, "--application", say("there is no application {name}; give its account, or TENANT/NAME", name=name))
    labels = " or ".join(row["label"] for row in found[:3])
    require(
        len(found) == 1, "--application", say("{name} could be {labels}; give its account", name=name, labels=labels)
    )
    return int(found[0]["id"])
