"""Templates: a signature, then fixed text with ${variables}."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from msgspec import Struct, field
from msgspec.structs import replace

from smsengine.access import audit
from smsengine.access.audit import Actor
from smsengine.access.inputs import Invalid, Name, checked, plain, require
from smsengine.access.records import Table, lock_configuration
from smsengine.cmpp.text import billing_units
from smsengine.content.signatures import SIGNATURE, Verdict
from smsengine.errors import say
from smsengine.risk.words import WordFilter
from smsengine.sending.message import MAX_UNITS, MessageClass
from smsengine.storage.connection import Connection, Row
from smsengine.storage.queries import load_queries
from smsengine.tenants.applications import APPLICATIONS

Q = load_queries(__file__)
MAX_VARIABLES = 50
VARIABLE = re.compile(r"\$\{[A-Za-z0-9_]{1,32}\}")
_SIGNATURE = re.compile(SIGNATURE)


class TemplateInput(Struct, kw_only=True):
    name: Name
    content: str
    status: Verdict = "approved"
    message_class: MessageClass | None = field(name="class", default=None)  # None for the application's


TEMPLATES = Table("templates", "template", TemplateInput, Q.read_templates)


async def add_templates(
    db: Connection, actor: Actor, words: WordFilter, entries: Sequence[TemplateInput], application_id: int
) -> list[int]:
    """Create any number in one statement, and return their ids. A fault's key begins with its entry's `[index].`."""
    await lock_configuration(db)
    owner = (await APPLICATIONS.row(db, application_id))["label"]
    signatures = await _signatures(db, application_id)
    taken = set(await db.fetchval(Q.template_names, application_id=application_id))
    valid, rows = [], []
    for index, entry in enumerate(entries):
        try:
            entry = checked(entry, TemplateInput)
            require(entry.name not in taken, "name", "another template already has this name")
            rows.append(plain(entry) | {"signature_id": _judge(entry.content, signatures, words)})
        except Invalid as error:
            raise Invalid(f"[{index}].{error.key}", error.cause) from None
        taken.add(entry.name)
        valid.append(entry)
    ids = dict(await db.fetch(Q.add_templates, application_id=application_id, rows=rows))
    await audit.record(db, actor, *(TEMPLATES.describe(ids[e.name], f"{owner}/{e.name}", e) for e in valid))
    return [ids[entry.name] for entry in valid]


async def change_template(
    db: Connection, actor: Actor, words: WordFilter, entry: TemplateInput, application_id: int, template_id: int
) -> int:
    entry = checked(entry, TemplateInput)
    row = await TEMPLATES.for_change(db, template_id, application_id=application_id)
    signature_id = row["signature_id"]
    if entry.content != row["content"]:
        signature_id = _judge(entry.content, await _signatures(db, application_id), words)
    await _save(db, actor, entry, row, signature_id=signature_id)
    return template_id


async def set_status(db: Connection, actor: Actor, template_id: int, status: Verdict) -> None:
    row = await TEMPLATES.for_change(db, template_id)
    await _save(db, actor, replace(TEMPLATES.decode(row, None), status=status), row)


async def _save(db: Connection, actor: Actor, entry: TemplateInput, row: Row, **columns: object) -> None:
    await TEMPLATES.save(db, actor, None, entry, row, row["label"], changed_at=datetime.now(UTC), **columns)


async def _signatures(db: Connection, application_id: int) -> dict[str, int]:
    return dict(await db.fetch(Q.signature_ids, application_id=application_id))


def _judge(content: str, signatures: Mapping[str, int], words: WordFilter) -> int:
    """The id of the content's signature, if all is well."""
    signature = _SIGNATURE.match(content)
    if not signature:
        raise Invalid("content", "must begin with a signature, as in 【某某科技】")
    require(signature[0] in signatures, "content", say("the application has no signature {name!r}", name=signature[0]))
    require(len(content) > signature.end(), "content", "has nothing after the signature")
    require(not VARIABLE.search(signature[0]), "content", "the signature cannot hold a variable")

    shortest = VARIABLE.sub("\n", content)  # no word holds a newline
    if (start := shortest.find("${")) >= 0:
        form = (
            "{text!r} does not begin a variable; write ${{name}}, with 1 to 32 English letters, digits or underscores"
        )
        raise Invalid("content", say(form, text=shortest[start : start + 20]))
    variables = VARIABLE.findall(content)
    require(len(variables) <= MAX_VARIABLES, "content", say("has more than {n} variables", n=MAX_VARIABLES))
    for variable in variables:
        require(
            variables.count(variable) == 1,
            "content",
            say("{name} appears twice; give each its own name", name=variable),
        )
    require(billing_units(shortest) <= MAX_UNITS, "content", say("is longer than {n:,} characters", n=MAX_UNITS * 67))
    word = words.find(shortest)
    require(
        not word, "content", say("contains the sensitive word {word!r}, so no such message could be sent", word=word)
    )
    return signatures[signature[0]]
