"""A carrier's answer: a workbook that says of each signature or link whether it was approved."""

import re
import unicodedata
from collections import defaultdict

import trio

from smsengine.access.audit import Actor
from smsengine.access.inputs import Invalid, require
from smsengine.errors import say
from smsengine.filing import statuses
from smsengine.filing.importing import Importer, Q, built_in
from smsengine.filing.statuses import FilingStatus, Turn
from smsengine.filing.workbooks.tables import Entry, Table, Target
from smsengine.routing.numberlists import slices
from smsengine.storage.connection import Connection, Db, Row

_WORDS: dict[FilingStatus, str] = {
    "approved": "通过|成功|生效|完成|已报备|同意|是|approved|accepted|pass|passed|success|ok|yes|y|true|√|✓|✔",
    "rejected": "不通过|未通过|失败|驳回|拒绝|退回|否|rejected|refused|fail|failed|no|n|false|×|✗|✘|x",
    "submitted": "审核中|待审核|报备中|处理中|待处理|提交|pending|submitted",
}
_LONGEST_NOTE = 200


def read_result(text: str) -> tuple[FilingStatus, str]:
    """The status, which is "submitted" where the carrier has not decided, and the reason that follows a refusal."""
    word, *reason = re.split(r"[:,;(：，；（\n]", text, maxsplit=1)
    for status, words in _WORDS.items():
        is_meant = re.fullmatch(f"已?(?:审核|报备)?已?(?:{words})[.。!]?", _loose(word))
        if is_meant and (status != "approved" or not reason):  # an approval with a remark may be a condition
            return status, "".join(reason).strip(" )）")
    require(not text, "result", say("{text} is not a result that we know; write 通过, 驳回 or 审核中", text=text[:40]))
    return "submitted", ""


def _loose(text: str) -> str:
    """As a channel's conversions, or its staff, may have written it."""
    text = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return re.sub(r"^https?://|/$", "", text).strip("【】[]")


class Answers(Importer):
    async def targets(self, db: Db) -> list[Target]:
        headers = dict(await db.fetch(Q.channel_headers, id=self.job["channel_id"]))
        codes = "signature", "url", "site", "tenant", "application", "sender", "reference", "result", "reason"
        return [built_in(code, code in ("signature", "result"), headers.get(code, ())) for code in codes]

    async def plan(self, db: Db, table: Table) -> dict[str, int]:
        self._turns: list[Turn] = []
        counts = dict.fromkeys(("approved", "rejected", "unchanged", "skipped"), 0)
        by_name: dict[str, list[Row]] = defaultdict(list)
        after = 0
        while rows := await db.fetch(Q.answerable, id=self.job["channel_id"], after=after):
            after = rows[-1]["id"]
            for row in rows:
                by_name[_loose(row["signature"])].append(row)

        said: dict[int, tuple[Entry, FilingStatus]] = {}
        namesakes: dict[tuple[int, ...], list[Entry]] = defaultdict(list)
        for entries in slices(table.entries, 20):
            for entry in entries:
                try:
                    require(entry.text("signature"), "signature", "is empty")
                    if not (rows := _meant(entry, by_name[_loose(entry.text("signature"))])):
                        require(
                            self.job["skip_unknown"], "signature", "matches nothing that this channel has or serves"
                        )
                        counts["skipped"] += 1
                        continue
                    status, reason = read_result(entry.text("result"))
                    namesakes[tuple(row["id"] for row in rows)].append(entry)
                    for row in rows:
                        first, agreed = said.setdefault(row["id"], (entry, status))
                        require(agreed == status, "result", say("contradicts row {row}", row=first.row))
                        if first is entry:
                            counts[self._add(row, status, (entry.text("reason") or reason)[:_LONGEST_NOTE])] += 1
                except Invalid as error:
                    table.blame(entry, error.key, error.cause)
            await trio.lowlevel.checkpoint()
        for ids, entries in namesakes.items():
            if len(entries) < len(ids):  # as many rows that agree leave no doubt
                cause = say("fits {n} filings; add a column with the application or the filing number", n=len(ids))
                table.blame(entries[0], "signature", cause)
        return counts

    def _add(self, row: Row, status: FilingStatus, note: str) -> str:
        version = row["filed_version"] or row["version"]  # an answer speaks of what the carrier was sent
        if row["kind"] == "link" and (version != row["version"] or row["subject_status"] != "approved"):
            return "skipped"
        if status == "submitted" or (status, note) == (row["status"], row["note"]):
            return "unchanged"
        self._turns.append(Turn(row["id"], self.job["channel_id"], status, version, note))
        return status

    async def write(self, db: Connection, actor: Actor) -> None:
        for turns in slices(self._turns, 500):
            await statuses.turn(db, actor.name, "answered", turns)


def _meant(entry: Entry, rows: list[Row]) -> list[Row]:
    """Of a name's subjects, those that fit the row; and of several, those that the channel was asked about."""
    kind = "link" if entry.text("url") or entry.text("site") else "signature"
    if not entry.text("reference"):  # which also tells a link whose address is in no column that we know
        rows = [row for row in rows if row["kind"] == kind]
    for code in "url" if entry.text("url") else "site", "tenant", "application", "reference":
        if given := _loose(entry.text(code)):
            rows = [row for row in rows if _loose(row[code] or "") == given]
    sender = _loose(entry.text("sender"))
    rows = [row for row in rows if row["sender"] == sender] or [row for row in rows if not _is_another(sender, row)]
    rows = [row for row in rows if row["status"] in ("exporting", "submitted")] or rows
    return [row for row in rows if row["status"]] or rows


def _is_another(sender: str, row: Row) -> bool:
    """Whether it is one of the channel's numbers, and not this subject's. A carrier may also write its own numbers."""
    return sender.startswith(row["src_id"]) and not (
        row["sender"].startswith(sender) or sender.startswith(row["sender"])
    )
