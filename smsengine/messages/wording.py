"""Times, counts and other people's text, as they are shown."""

import re
import unicodedata

from smsengine import clock
from smsengine.logs import mask

_NUMBER = re.compile(r"(?<![0-9])(?:0086|86)?1[3-9][0-9]{9}(?![0-9])")
_ABOUT_A_CODE = re.compile("验证码|校验码|动态码|确认码|口令|密码|code|otp|password", re.IGNORECASE)
_CODE = re.compile(r"[A-Za-z]*\d[A-Za-z\d]*(?:[- ]\d+)*|(?<![A-Za-z])[A-Z]{4,}(?![a-z])")


def when(moment: int) -> str:
    return f"{clock.in_beijing(moment):%Y-%m-%d %H:%M:%S}"


def span(millis: int) -> str:
    for unit, name in (clock.HOUR, "h"), (clock.MINUTE, "min"), (clock.SECOND, "s"):
        if millis >= 2 * unit:
            return f"{millis // unit} {name}"
    return f"{max(millis, 0)} ms"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def conceal(text: str, otp: bool = False) -> str:
    """A message's text without its mobile numbers and one-time codes."""
    if otp or _ABOUT_A_CODE.search(text):
        return _CODE.sub(lambda found: found[0] if len(found[0]) < 4 else "*" * len(found[0]), text)
    return _NUMBER.sub(lambda found: mask(found[0]), text)


def printable(text: str) -> str:
    """One line that a terminal only shows: controls, line breaks and direction marks become escapes."""
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)
