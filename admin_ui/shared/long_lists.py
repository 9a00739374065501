"""What the pages of blocklists, words, ported numbers and segments share: typed entries, files, and masked numbers."""

from itertools import islice
from typing import Annotated, Any, NamedTuple

import trio
from msgspec import Meta, Struct

from admin_ui.framework.routes import Handler
from admin_ui.framework.values import Upload
from admin_ui.framework.visit import Visit
from smsengine.access import audit
from smsengine.access.audit import Change
from smsengine.access.inputs import Missing, blaming
from smsengine.logs import mask
from smsengine.risk.words import Grade
from smsengine.routing import numberlists
from smsengine.setup import lists
from smsengine.storage.connection import Row

Lines = Annotated[list[Annotated[str, Meta(max_length=200)]], Meta(min_length=1, max_length=1000)]
OUTCOME = "risk/outcome.html"
NUMBER = "risk/number.html"
_one_file = trio.CapacityLimiter(1)  # a file's entries take far more memory than its bytes


class ListFile(Struct, kw_only=True):
    file: Upload
    remove: bool = False


class Read(NamedTuple):
    kind: str
    remove: bool
    entries: dict[Any, Any]
    titles: list[int]


class Outcome(Struct):
    read: int
    changed: int
    removing: bool = False
    title_lines: list[int] = []  # passed over
    first_words: list[str] = []


class Revealed(Struct):
    number: str


def reader(kind: str) -> Handler:
    """An import's `before`. It reads the file in a thread, with no transaction open."""

    def read(entry: ListFile) -> Read:
        with entry.file.saved() as path:
            return Read(kind, entry.remove, *lists.read_entries(path, kind, keys_only=entry.remove))

    async def before(visit: Visit, entry: ListFile) -> Read:
        with blaming("file"):
            return await trio.to_thread.run_sync(read, entry, limiter=_one_file)

    return before


async def store(
    visit: Visit, read: Read, application_id: int | None = None, reason: str = "", grade: Grade | None = None
) -> Outcome:
    if read.remove:
        count = await lists.remove_entries(visit.db, visit.actor, read.kind, read.entries, application_id)
    else:
        count = await lists.add_entries(visit.db, visit.actor, read.kind, read.entries, application_id, reason, grade)
    first = list(islice(read.entries, 5)) if read.kind == "words" else []  # a title can slip in among words
    return Outcome(len(read.entries), count, read.remove, read.titles, first)


def typed_numbers(lines: list[str]) -> set[int]:
    return {numberlists.number(line, "numbers") for line in lines}


def sought_number(written: str) -> int | None:
    """Whole numbers only: a search by some of the digits would undo the masking."""
    return numberlists.number(written.strip(), "number") if written.strip() else None


def present(row: Row | None) -> Row:
    if row is None:
        raise Missing("", "this entry is no longer on the list")
    return row


async def reveal(visit: Visit, kind: str, row: Row) -> Revealed:
    number = str(row["number"])
    await audit.record(visit.db, visit.actor, Change("revealed", kind, None, mask(number), {}))
    return Revealed(number)
