"""The workbench: where a tenant stands today, and what to do next."""

from msgspec import Struct

from admin_ui.area import Area
from admin_ui.routes import Menu
from admin_ui.visit import Visit
from smsengine.errors import say

area = Area("client_home")


class Workbench(Struct):
    tenant: str


@area.page(
    "/",
    "client_home/index.html",
    api="/dashboard",
    title=say("Workbench"),
    permission="self",
    menu=Menu("overview", "gauge", 0),
)
async def index(visit: Visit) -> Workbench:
    return Workbench(visit.user.tenant or "")
