from typing import get_args

from smsengine.records.protocol import Direction
from tests.portal.site import Sample
from tests.portal.traffic import traffic

WORDS = get_args(Direction)


async def samples(site):
    await traffic(site)
    return {"protocol.index": Sample(query={"limit": 20})}
