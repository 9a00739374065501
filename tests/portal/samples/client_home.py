from smsengine.statistics.projector import Projector
from tests.portal.samples.client_messages import traffic
from tests.portal.site import Sample

SOURCES = ["smsengine/tenants/standing.py"]


async def samples(site):
    await traffic(site)
    await Projector(site.database).catch_up()
    return {"client_home.index": Sample()}
