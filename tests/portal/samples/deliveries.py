from typing import get_args

from admin_ui.operator.traffic.deliveries import Link
from smsengine.records.deliveries import Kind, TryState
from smsengine.sending.snapshot import Transport
from tests.portal.site import Sample
from tests.portal.traffic import traffic

WORDS = [word for kind in (Link, TryState, Kind, Transport) for word in get_args(kind)] + [
    "test",
    "waiting",
    "retrying",
]


async def samples(site):
    ids = await traffic(site)
    return {
        "deliveries.index": Sample(),
        "deliveries.waiting": Sample(),
        "deliveries.tries": Sample(),
        "deliveries.figures": Sample(),
        "deliveries.resend": Sample(body={"ids": [ids.delivered, ids.matched]}),
    }
