"""Mainland mobile numbers."""

import re

# Eleven digits, or thirteen for machines. The prefix is not judged here: an unknown one is still sent.
_NUMBER = re.compile(r"(?:\+86|0086|86)?(1[0-9]{10}(?:[0-9]{2})?)")


def normalise(written: str) -> str | None:
    """The number without its country code, or None if it is not a mobile number."""
    found = _NUMBER.fullmatch(written)
    return found[1] if found else None
