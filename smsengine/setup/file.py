"""The shape of a setup file: the services' inputs, nested. docs/setup.md describes each key."""

from pathlib import Path

from msgspec import Struct, field

from smsengine import tomlfile
from smsengine.access.inputs import Name, decode_custom
from smsengine.access.users import UserInput
from smsengine.alerts.applying import AlertsSetup
from smsengine.billing.money import Yuan
from smsengine.channels.vendors.applying import VendorsSetup
from smsengine.content.signatures import SignatureInput
from smsengine.content.templates import TemplateInput
from smsengine.filing.applying import FilingSetup
from smsengine.monitor.applying import MonitorSetup
from smsengine.notifications.applying import NotificationsSetup
from smsengine.protection.applying import ProtectionSetup
from smsengine.retention.applying import RetentionSetup
from smsengine.risk.applying import RiskSetup
from smsengine.risk.words import Grade
from smsengine.routing.channels import ChannelInput
from smsengine.routing.groups import GroupInput
from smsengine.sending.message import Carrier
from smsengine.tenants.applications import ApplicationInput
from smsengine.tenants.http import HttpInput
from smsengine.tenants.tenants import TenantInput


class SignatureEntry(SignatureInput, kw_only=True):
    filed_on: list[Name] = field(default_factory=list)


class HttpEntry(HttpInput, kw_only=True):
    key: str | None = None
    secret: str | None = None
    test_key: str | None = None
    test_secret: str | None = None


class ApplicationEntry(ApplicationInput, kw_only=True):
    signatures: list[SignatureEntry] = field(default_factory=list)
    templates: list[TemplateInput] = field(default_factory=list)
    blocked_numbers: list[str | int] = field(default_factory=list)
    http: HttpEntry | None = None


class TenantEntry(TenantInput, kw_only=True):
    opening_balance: Yuan = Yuan(0)
    credit: Yuan | None = None
    low_balance: Yuan | None = None
    applications: list[ApplicationEntry] = field(default_factory=list)


class UserEntry(UserInput, kw_only=True):
    password: str | None = None


class WordEntry(Grade, frozen=True, kw_only=True):
    word: str


class Setup(Struct, kw_only=True):
    normal_paused: bool | None = None
    sensitive_words: list[str | WordEntry] = field(default_factory=list)
    blocked_numbers: list[str | int] = field(default_factory=list)
    prefixes: dict[str, Carrier] = field(default_factory=dict)
    ported_numbers: dict[str, Carrier] = field(default_factory=dict)
    channels: list[ChannelInput] = field(default_factory=list)
    groups: list[GroupInput] = field(default_factory=list)
    tenants: list[TenantEntry] = field(default_factory=list)
    users: list[UserEntry] = field(default_factory=list)
    vendors: VendorsSetup | None = None
    protection: ProtectionSetup | None = None
    risk: RiskSetup | None = None
    filing: FilingSetup | None = None
    notifications: NotificationsSetup | None = None
    retention: RetentionSetup | None = None
    monitor: MonitorSetup | None = None
    alerts: AlertsSetup | None = None


# These tables apply themselves, once all that they may name is there. SMS templates are made after the first.
FEATURES = ("protection", "vendors", "risk", "filing", "notifications", "retention", "monitor", "alerts")


def read(path: Path | str) -> Setup:
    return tomlfile.read(path, Setup, dec_hook=decode_custom)
