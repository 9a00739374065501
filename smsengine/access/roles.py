"""What each role may do, and at which portal."""

from collections.abc import Iterable
from typing import Literal, get_args

Role = Literal["platform_admin", "reviewer", "tenant_admin", "tenant_user"]
OperatorPermission = Literal[
    "view",  # read the dashboard, tenants, content and messages
    "review",  # approve and reject
    "configure",  # change tenants, applications, channels, routes and lists, and see their secrets
    "operate",  # cancel, resend, correct, claim, send a test
    "money",  # read and change balances
    "reveal",  # see a whole number or one-time code
    "users",
    "logs",
]
# At the client portal, and always within the user's own tenant.
Grant = Literal[
    "messages",  # read messages, tasks, uplinks and figures
    "send",
    "content",  # signatures, templates and links
    "integrate",  # applications, with their secrets and webhooks
    "finance",  # balance, ledger and statements
]
Permission = Literal["self", "manage"] | OperatorPermission | Grant  # one's own session; a tenant's users and papers

PERMISSIONS: dict[str, frozenset[Permission]] = {
    "platform_admin": frozenset({"self", *get_args(OperatorPermission)}),
    "reviewer": frozenset({"self", "view", "review"}),
    "tenant_admin": frozenset({"self", "manage", *get_args(Grant)}),
    "tenant_user": frozenset({"self"}),
}


def permissions_of(role: str, grants: Iterable[Grant]) -> frozenset[Permission]:
    found = PERMISSIONS[role].union(grants)
    return found | {"messages"} if "send" in found else found  # whoever sends must see what became of it


def portal_of(role: str) -> str:
    return "client" if role.startswith("tenant_") else "admin"
