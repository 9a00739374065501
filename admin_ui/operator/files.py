"""Stored files, for the operators who may read them."""

from admin_ui.area import Area
from admin_ui.downloads import add_download
from admin_ui.problems import Problem
from admin_ui.visit import Visit
from smsengine.errors import say
from smsengine.files import service as files
from smsengine.storage.connection import Row

area = Area("files")


async def _entitled(visit: Visit, file_id: int) -> Row:
    file = await files.find(visit.database, file_id)
    if not visit.may(file["operator_needs"]):
        raise Problem(403, "FORBIDDEN", say("Your role does not allow this."))
    if file["has_numbers"] and not visit.may("reveal"):
        raise Problem(403, "FORBIDDEN", say("This file holds whole mobile numbers, which your role may not see."))
    return file


add_download(area, "view", _entitled)
