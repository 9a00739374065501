"""Draws each README's chart from the table that follows it: `python -m bench.chart`."""

import re
from html import escape
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
READMES = ROOT / "README.md", ROOT / "README.zh.md"

# There is no background, so these must stand out from both white and near black.
OURS, THEIRS, INK = "#3b78f0", "#98a1ad", "#727c89"
WIDTH, NAMES, LONGEST, BAR, GROUP = 760, 96, 580, 20, 88


class Row(NamedTuple):
    work: str
    ours: int
    kannel: int
    setup: str  # Kannel's


class Table(NamedTuple):
    chart: Path
    unit: str
    rows: list[Row]


def read(readme: Path) -> Table:
    found = re.search(r"\((\S+\.svg)\)\n\n((?:\|.*\n)+)", readme.read_text(encoding="utf-8"))
    if not found:
        raise SystemExit(f"{readme.name} has no SVG picture with a table after it.")
    head, _, *lines = ([cell.strip() for cell in line.strip("|").split("|")] for line in found[2].splitlines())
    rows = [
        Row(work, int(ours.replace(",", "")), int(kannel.replace(",", "")), setup)
        for work, ours, kannel, setup in lines
    ]
    return Table(ROOT / found[1], head[0], rows)


def draw(table: Table) -> str:
    scale = LONGEST / max(max(row.ours, row.kannel) for row in table.rows)

    def bar(y: int, name: str, rate: int, colour: str, note: str = "") -> str:
        length, baseline = round(rate * scale), y + 15
        return (
            f'<text x="{NAMES - 10}" y="{baseline}" text-anchor="end">{name}</text>\n'
            f'<rect x="{NAMES}" y="{y}" width="{length}" height="{BAR}" rx="3" fill="{colour}"/>\n'
            f'<text x="{NAMES + length + 8}" y="{baseline}"><tspan font-weight="700">{rate:,}</tspan>'
            f'<tspan dx="10">{escape(note)}</tspan></text>'
        )

    height = GROUP * len(table.rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        f'role="img" font-family="system-ui, sans-serif" font-size="14" fill="{INK}">',
        f"<title>{escape(table.unit)}</title>",
        f'<text x="{WIDTH - 4}" y="18" text-anchor="end">{escape(table.unit)}</text>',
    ]
    for top, row in zip(range(0, height, GROUP), table.rows, strict=True):
        parts += [
            f'<text x="{NAMES}" y="{top + 18}" font-size="15" font-weight="700">{escape(row.work)}</text>',
            bar(top + 27, "smsengine", row.ours, OURS),
            bar(top + 51, "Kannel", row.kannel, THEIRS, row.setup),
        ]
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    for table in map(read, READMES):
        table.chart.write_text(draw(table), encoding="utf-8")
        print(f"Wrote {table.chart.relative_to(ROOT)}.")
