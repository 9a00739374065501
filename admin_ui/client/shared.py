"""What several client areas need."""

from admin_ui.framework.visit import Visit
from smsengine.tenants.applications import Q


async def application_names(visit: Visit) -> dict[int, str]:
    return dict(await visit.database.fetch(Q.application_names, tenant_id=visit.tenant_id))


async def applications(visit: Visit) -> dict[str, object]:
    """As a list's `extras`, for its filter."""
    return {"applications": await application_names(visit)}
