from smsengine.channels import testing
from tests.portal.site import MARKUP, Sample
from tests.support.stack import NUMBER, TEXT

SOURCES = ["smsengine/routing/channels.py", "smsengine/routing/switches.py", "smsengine/channels/*.py"]
WORDS = ["breaker tripped", "breaker lets traffic through"]


def settings(site, name, **keys):
    """For a channel to the stack's simulated carrier."""
    port = site.stack.carrier.port
    return {"name": name, "host": "127.0.0.1", "port": port, "account": "700002", "src_id": "10690099", **keys}


async def add_channel(site, name, **keys):
    """A disabled one, unless told otherwise. Returns its id."""
    keys = {"password": "carrier-password", "status": "disabled", **keys}
    response = await site.act("channels.create", settings(site, name, **keys))
    assert response.status_code == 201, response.text
    return response.json()["id"]


async def samples(site):
    spare = {"channel_id": await add_channel(site, MARKUP, carrier="unicom", region="山东", cost="0.031")}
    live, engine = {"channel_id": 1}, site.stack.node.engine
    await site.act("groups.create", {"name": MARKUP, "carrier": "telecom", "channels": [{"name": "a"}]})
    engine.log.note("channel will redial", level="warning", channel_id=1, error=MARKUP)
    await testing.send(engine, 1, testing.prepare(engine, 1, testing.TestInput(number=NUMBER, content=TEXT)))
    await site.stack.until("SELECT count(*) FROM system_log WHERE event = 'channel will redial'", [1])
    return {
        "channels.index": Sample(),
        "channels.show": Sample(live),
        "channels.connections": Sample(live),
        "channels.link_log": Sample(live),
        "channels.new": Sample(),
        "channels.edit_form": Sample(spare),
        "channels.create": Sample(body=settings(site, "b", password="carrier-password", status="disabled")),
        "channels.edit": Sample(spare, settings(site, MARKUP, status="disabled", rate=50)),
        "channels.copy": Sample(live, {}),
        "channels.send_test": Sample(live, {"number": NUMBER, "content": TEXT}),
        "channels.pause": Sample(body={"paused": True}),
        "channels.set_status": Sample(live, {"status": "disabled"}),
        "channels.delete": Sample(spare, {"reason": "the contract ended"}),
    }
