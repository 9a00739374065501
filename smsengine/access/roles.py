"""What each role may do, and at which portal."""

from typing import Literal, get_args

Role = Literal["platform_admin", "reviewer", "tenant_admin", "tenant_user"]
Permission = Literal[
    "self",  # one's own session and password
    "view",  # read the dashboard, tenants, content and messages
    "review",  # approve and reject
    "configure",  # change tenants, applications, channels, routes and lists, and see their secrets
    "operate",  # cancel, resend, correct, claim, send a test
    "money",  # read and change balances
    "reveal",  # see a whole number or one-time code
    "users",
    "logs",
]

PERMISSIONS: dict[str, frozenset[Permission]] = {
    "platform_admin": frozenset(get_args(Permission)),
    "reviewer": frozenset({"self", "view", "review"}),
    "tenant_admin": frozenset({"self"}),
    "tenant_user": frozenset({"self"}),
}


def portal_of(role: str) -> str:
    return "client" if role.startswith("tenant_") else "admin"
