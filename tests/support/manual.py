"""The manual's pages, taken apart."""

import functools
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = sorted(str(path.relative_to(ROOT)) for path in (*ROOT.glob("README*.md"), *ROOT.glob("docs/**/*.md")))


class Block(NamedTuple):
    page: str
    kind: str  # what follows the opening fence, such as "sh" or "json output"
    text: str

    def __str__(self):
        return f"{self.page}: {self.text.splitlines()[0]}"


def original(path):
    """The English file of which this is the translation, or else itself."""
    return path.replace(".zh.", ".").replace("/zh/", "/")


CHINESE = [page for page in PAGES if original(page) != page]
ENGLISH = [page for page in PAGES if page not in CHINESE]


@functools.cache
def tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def blocks(page):
    return [Block(page, token.info, token.content) for token in tokens(page) if token.type in ("fence", "code_block")]


def block(page, start):
    (found,) = [each for each in blocks(page) if each.text.startswith(start)]
    return found


def passages(page):
    """Each heading, paragraph, list item and table cell."""
    return [token for token in tokens(page) if token.type == "inline"]


def code_in(passage):
    return [child.content for child in passage.children if child.type == "code_inline"]


def links_in(passage):
    return [link for child in passage.children if (link := child.attrGet("href") or child.attrGet("src"))]
