"""The manual's links lead somewhere, and the commands and files that it names exist."""

import re
import shlex
from importlib import import_module
from importlib.util import find_spec
from urllib.parse import unquote

import click
import pytest

from smsengine.cli import main
from tests.support.manual import ENGLISH, PAGES, ROOT, blocks, code_in, links_in, passages, tokens

FOLDERS = "smsengine", "admin_ui", "bench", "tests", "examples", "monitoring", "systemd", "packaging", "docs"


def anchors(page):
    """As GitHub makes them."""
    pairs = zip(tokens(page), tokens(page)[1:], strict=False)
    headings = ("".join(child.content for child in text.children) for tag, text in pairs if tag.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def linked_from(page):
    for link in (unquote(link) for passage in passages(page) for link in links_in(passage) if "://" not in link):
        path, _, anchor = link.partition("#")
        target = ((ROOT / page).parent / path).resolve() if path else ROOT / page
        yield str(target.relative_to(ROOT.resolve())), anchor


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = [
        (target, anchor)
        for target, anchor in linked_from(page)
        if not (ROOT / target).exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readmes_lead_to_every_page():
    assert set(PAGES) - {target for page in ("README.md", "README.zh.md") for target, _ in linked_from(page)} == set()


def written_in(page):
    """Code in the text, and each line of a shell block."""
    shell = "".join(each.text for each in blocks(page) if each.kind == "sh").replace("\\\n", "")
    return [*(code for passage in passages(page) for code in code_in(passage)), *shell.splitlines()]


def unknown(command, words):
    """The subcommands and options that the parser lacks. Running text may leave out an argument."""
    while isinstance(command, click.Group) and words and not words[0].startswith(("...", "--")):
        name, *words = words
        if not (command := command.get_command(click.Context(command), name)):
            return [name]
    options = {name for parameter in command.get_params(click.Context(command)) for name in parameter.opts}
    return [word for word in words if word.startswith("--") and word not in options]


@pytest.mark.parametrize("page", ENGLISH)
def test_commands_and_their_options_exist(page):
    for written in written_in(page):
        if found := re.search(r"(?:^|\$\(| -- )smsengine ([^)]*)", written):
            assert not unknown(main, shlex.split(found[1], comments=True)), written
        elif found := re.search(r"python3? -m (bench\S*)(.*)", written):
            is_package = find_spec(found[1]).submodule_search_locations
            module = import_module(f"{found[1]}.__main__" if is_package else found[1])
            words = shlex.split(found[2], comments=True)
            assert not (words and unknown(module.main, words)), written
        elif found := re.match(r"make (\w+)", written):
            assert f"\n{found[1]}:" in (ROOT / "Makefile").read_text(), written


@pytest.mark.parametrize("page", ENGLISH)
def test_the_files_that_are_named_exist(page):
    """A name in capitals stands for any."""
    paths = {path for written in written_in(page) for path in re.findall(r"(?<![\w/.])\w+/[\w/.*]*", written)}
    ours = [path for path in paths if path.split("/")[0] in FOLDERS and not re.search("[A-Z]{3}", path)]
    assert [path for path in ours if not any(ROOT.glob(path.rstrip("/")))] == []
