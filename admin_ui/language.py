"""English in the source, Simplified Chinese from translations/zh/AREA.po."""

import functools
from collections.abc import Mapping
from pathlib import Path

from smsengine.errors import Sentence

LANGUAGES = {"zh": "简体中文", "en": "English"}
FOLDER = Path(__file__).with_name("translations")


@functools.cache
def catalogues() -> dict[str, dict[str, str]]:
    """Each file's translations by its name, and under "" all of them, where common.po has the last word."""
    from babel.messages.pofile import read_po

    found: dict[str, dict[str, str]] = {"": {}}
    for path in sorted(FOLDER.glob("zh/*.po"), key=lambda path: (path.stem == "common", path.stem)):
        with path.open("rb") as file:
            messages = read_po(file, abort_invalid=True)
        found[path.stem] = {str(each.id): str(each.string) for each in messages if each.id and each.string}
        found[""] |= found[path.stem]
    return found


def translate(language: str, area: str, text: str, values: Mapping[str, object] | None = None) -> str:
    """The area's own file comes first, so two areas may translate one word differently."""
    if isinstance(text, Sentence):
        values = values or text.values
        text = text.template
    if language == "zh":
        found = catalogues()
        text = found.get(area, {}).get(text) or found[""].get(text, text)
    elif text.isidentifier():  # a stored word, such as platform_admin
        text = text.replace("_", " ")
    if not values:
        return text
    inner = {key: translate(language, area, value) for key, value in values.items() if isinstance(value, Sentence)}
    return text.format_map({**values, **inner})


def originals(translated: str) -> list[str]:
    """The English texts whose translation holds this, so that a search finds what the page showed."""
    return [english for english, chinese in catalogues()[""].items() if translated in chinese] if translated else []
