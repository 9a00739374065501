"""TLS on the connections that channels open."""

import ssl
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from smsengine.access.inputs import Invalid

Pem = Annotated[str, Meta(max_length=20_000)]


@lru_cache(64)  # reading the system's authorities takes tens of milliseconds
def client_context(authority: str = "", *, verify: bool = True) -> ssl.SSLContext:
    """It trusts this certificate alone, or without one the system's."""
    context = ssl.create_default_context(cadata=authority or None)
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def check_authority(authority: str, key: str) -> None:
    try:
        if authority:
            client_context(authority)
    except (ssl.SSLError, TypeError, ValueError):
        raise Invalid(key, "expected a certificate in PEM form") from None
