"""Where a login lands."""

from admin_ui.area import Area
from admin_ui.routes import Menu
from admin_ui.visit import Visit
from smsengine.errors import say

area = Area("home")


@area.page("/", "home/index.html", title=say("Dashboard"), permission="view", menu=Menu("overview", "gauge", 0))
async def index(visit: Visit) -> dict[str, object]:
    router = visit.node.engine.router
    return {"ready": visit.node.is_ready(), "channels_up": len(router.up), "channels": len(router.snapshot.channels)}
