"""An application's HTTP access: its settings and its keys."""

from typing import Annotated, get_args
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

from smsengine.access.audit import Actor
from smsengine.access.inputs import AllowList, Invalid, Name, Rate, Switch, checked, networks, require, require_form
from smsengine.access.records import Table
from smsengine.config import Networks
from smsengine.delivery.addresses import objection_to_url
from smsengine.errors import say
from smsengine.sending.snapshot import Capability
from smsengine.storage.connection import Connection
from smsengine.storage.queries import load_queries
from smsengine.storage.secrets import Vault
from smsengine.tenants.applications import APPLICATIONS

Q = load_queries(__file__)


class HttpInput(Struct, kw_only=True):
    status: Switch = "active"
    qps: Rate = 100
    allowed_networks: AllowList = field(default_factory=list)
    receipt_url: str | None = None
    uplink_url: str | None = None
    webhook_secret: str | None = None
    old_webhook_secret: str | None = None
    capabilities: list[Capability] = field(default_factory=lambda: list(get_args(Capability)))
    tolerance_seconds: Annotated[int, Meta(ge=1, le=900)] = 300
    max_credentials: Annotated[int, Meta(ge=1, le=20)] = 5
    uplink_days: Annotated[int, Meta(ge=1, le=366)] = 31
    uplink_page_size: Annotated[int, Meta(ge=1, le=1000)] = 500
    webhook_seconds: Annotated[float, Meta(gt=0, le=60)] = 10.0
    webhook_tries: Annotated[int, Meta(ge=1, le=7)] = 7
    webhook_batch: Annotated[int, Meta(ge=1, le=1000)] = 1
    webhook_connections: Annotated[int, Meta(ge=1, le=256)] = 32


class CredentialInput(Struct, kw_only=True):
    name: Name
    status: Switch = "active"
    key: str
    secret: str
    test: bool = False


HTTP_SETTINGS = Table(
    "http_settings",
    "HTTP access",
    HttpInput,
    Q.read_http_settings,
    sealed={"webhook_secret", "old_webhook_secret"},
    hidden={"receipt_url", "uplink_url"},  # a URL often carries a token
)
CREDENTIALS = Table("http_credentials", "HTTP key", CredentialInput, Q.read_credentials, sealed={"secret"})


async def save_http(
    db: Connection,
    actor: Actor,
    vault: Vault,
    entry: HttpInput,
    application_id: int,
    settings_id: int | None = None,
    *,
    allowed: Networks,
) -> int:
    """`allowed` is the node's webhooks.allow_networks."""
    entry = checked(entry, HttpInput)
    entry.allowed_networks = networks(entry.allowed_networks)
    _require_secret(entry.webhook_secret, "webhook_secret")
    _require_secret(entry.old_webhook_secret, "old_webhook_secret")
    for key, url in ("receipt_url", entry.receipt_url), ("uplink_url", entry.uplink_url):
        if url is not None:
            require(_is_url(url), key, "expected an http:// or https:// URL of up to 2,000 characters, with no login")
            require(entry.webhook_secret, "webhook_secret", say("is needed to sign what goes to {key}", key=key))
            if why := await objection_to_url(url, allowed):
                raise Invalid(key, why)
    row = await HTTP_SETTINGS.for_change(db, settings_id, application_id=application_id)
    label = (await APPLICATIONS.row(db, application_id))["label"]
    return (await HTTP_SETTINGS.save(db, actor, vault, entry, row, label, application_id=application_id)).id


async def save_credential(
    db: Connection,
    actor: Actor,
    vault: Vault,
    entry: CredentialInput,
    application_id: int,
    credential_id: int | None = None,
) -> int:
    entry = checked(entry, CredentialInput)
    require_form(entry.key, "[A-Za-z0-9_.-]{6,64}", "key", "6 to 64 letters, digits, dots, dashes or underscores")
    _require_secret(entry.secret, "secret")
    row = await CREDENTIALS.for_change(db, credential_id, application_id=application_id)
    require(row is None or row["test"] == entry.test, "test", "cannot change: make another key")
    if entry.status == "active" and (row is None or row["status"] != "active"):
        most = await db.fetchval(Q.credentials_limit_reached, application_id=application_id)
        require(most is None, "status", say("the application may have {most} active keys", most=most))
    label = f"{(await APPLICATIONS.row(db, application_id))['label']}/{entry.name}"
    return (await CREDENTIALS.save(db, actor, vault, entry, row, label, application_id=application_id)).id


def _require_secret(secret: str | None, key: str) -> None:
    require_form(secret, "[!-~]{16,128}", key, "16 to 128 ASCII characters, without spaces")


def _is_url(url: str) -> bool:
    """Whether it is well formed."""
    try:
        parts = urlsplit(url)
        whole = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return whole and "@" not in parts.netloc and len(url) <= 2000 and url.isprintable() and " " not in url
