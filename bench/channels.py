"""Time each kind of channel, from a stored message to its final status, against its stand-in on loopback.

The stand-in runs in the node's own process, so its work is in the figures: they are lower bounds.
"""

import json
import os
import tempfile
from pathlib import Path
from time import monotonic
from typing import Any

import click
import structlog
import trio

from bench.engine import CONFIG
from bench.ports import free_ports
from bench.processes import LOOPBACK
from smsengine import bridge, clock
from smsengine.channels import admitting, payloads
from smsengine.channels.callbacks import path_of
from smsengine.channels.kinds import KINDS
from smsengine.config import load
from smsengine.messages.check import check
from smsengine.node import Node, open_node
from smsengine.sending.admission import Request
from smsengine.sending.batch import Batch, Call
from smsengine.sending.message import Message, State
from smsengine.sending.snapshot import Application
from smsengine.setup.apply import apply_file
from smsengine.simulator import vendors
from smsengine.simulator.vendors.mail import MailServer
from smsengine.simulator.vendors.push import private_key_pem
from smsengine.storage.secrets import open_vault

STAND_INS: dict[str, Any] = {
    "inapp": None, "webhook": vendors.Webhook, "wecom": vendors.Wecom, "fcm": vendors.Fcm, "jpush": vendors.Jpush,
    "aliyun": vendors.Aliyun, "tencent": vendors.Tencent, "smtp": MailServer, "smtp-dkim": MailServer,
}  # fmt: skip
WINDOW = 64
LONGEST_SECONDS = 300  # for one kind
TEMPLATE = "【青山】验证码${code}，请勿转告。"
NOTE = payloads.Note(title="订单已发货", body="您的订单已发出，预计明天送达。", data={"order": "A1001"})
PAYLOADS: dict[str, payloads.Payload] = {
    "email": payloads.Email(subject=NOTE.title, text=NOTE.body * 20, html=f"<p>{NOTE.body}</p>" * 40),
    "wecom": payloads.Chat(text=NOTE.body),
}


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(_toml, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)


def _setup(name: str, stand_in: Any) -> str:
    channel = stand_in.channel(name) if stand_in else {"name": name, "kind": "inapp"}
    channel |= {"rate": 1_000_000, "window": 8 if channel["kind"] == "smtp" else WINDOW}
    if name == "smtp-dkim":
        channel["options"]["dkim_selector"], channel["secrets"]["dkim_key"] = "mail", private_key_pem()
    medium = KINDS[channel["kind"]].medium
    application = {"name": name, "class": "notice", "price": "0.05", "groups": [name], "daily_limit": 10**8}
    application |= {"signatures": [{"name": "【青山】"}], "templates": [{"name": "code", "content": TEMPLATE}]}
    mappings = [] if medium else [{"channel": name, "template": f"{name}/{name}/code", "code": "1"}]
    tables = {
        "channels": [channel],
        "groups": [{"name": name, "carrier": medium or "mobile", "channels": [name]}],
        "tenants": [{"name": name, "opening_balance": "1000000", "applications": [application]}],
        "vendors": {"templates": mappings},
    }
    return "".join(f"{key} = {_toml(value)}\n" for key, value in tables.items())


def _admit(node: Node, application: Application, kind: str, place: int, port: int) -> list[tuple[Message, State]]:
    engine, medium, now = node.engine, KINDS[kind].medium, clock.now()
    if medium is None:
        text = TEMPLATE.replace("${code}", f"{place:06}")
        request = Request([f"139{place:08}"], text, 8, "api", "", "", "", None, None, None, 0)
        return engine.admission.admit(application, request, now)
    forms = {"email": f"u{place}@example.com", "push": f"{kind}:u{place}", "webhook": f"http://{LOOPBACK}:{port}/in"}
    address, content = forms.get(medium, f"u{place}"), payloads.content(medium, PAYLOADS.get(medium, NOTE))
    message = admitting.compose(engine, application, medium, address, content, now, amount=100, source="portal")
    return [admitting.admit(engine, application, message, now)]


async def _time(node: Node, name: str, stand_in: Any, count: int, api: str) -> float:
    engine = node.engine
    while True:
        channel = next((each for each in engine.router.snapshot.channels.values() if each.name == name), None)
        if channel and channel.id in engine.router.up and channel.templates != {}:
            break
        await trio.sleep(0.05)
    if channel.templates:
        stand_in.callbacks["receipts"] = api + path_of("receipts", channel.id, channel.callback_key)
    application = next(each for each in engine.router.snapshot.applications.values() if each.name == name)
    began, port = monotonic(), stand_in.port if stand_in else 0
    for first in range(0, count, 500):
        some = [_admit(node, application, channel.kind, place, port) for place in range(first, min(first + 500, count))]

        def accept(batch: Batch, some: list[list[tuple[Message, State]]] = some) -> None:
            for admitted in some:
                engine.acceptance.accept(batch, application, admitted)

        engine.journal.add(Call(accept))
        await engine.journal.flush()
    while await engine.database.fetchval("SELECT EXISTS (SELECT FROM outbox)"):
        await trio.sleep(0.05)
    seconds = monotonic() - began
    good = "SELECT count(*) FROM outcomes WHERE channel_id = $1 AND status IN ('accepted', 'delivered')"
    if await engine.database.fetchval(good, channel.id) != count or (stand_in and stand_in.counts["taken"] != count):
        raise click.ClickException(f"{name}: not every message arrived exactly once")
    return seconds


async def _measure(folder: Path, names: list[str], count: int) -> None:
    web, api, cmpp = free_ports(3)
    (folder / "config.toml").write_text(CONFIG.format(host=LOOPBACK, web_port=web, api_port=api, cmpp_port=cmpp))
    config = load(folder / "config.toml")
    async with open_node(config) as node, trio.open_nursery() as nursery:
        database = node.engine.database
        for name in names:
            if stand_in := STAND_INS[name] and STAND_INS[name](record=False):
                await nursery.start(stand_in.serve)
            if name in ("aliyun", "tencent"):
                stand_in.templates["1"] = "approved", "验证码${code}" if name == "aliyun" else "验证码{1}"
            (folder / "setup.toml").write_text(_setup(name, stand_in))
            await apply_file(folder / "setup.toml", database, await open_vault(config, database))
            with trio.fail_after(LONGEST_SECONDS):
                seconds = await _time(node, name, stand_in, count, f"http://{LOOPBACK}:{api}")
            click.echo(f"{name:10} {count / seconds:8,.0f} messages/s  ({count:,} in {seconds:.1f} s)")
        problems = (await check(database)).problems
        nursery.cancel_scope.cancel()
    if problems:
        raise click.ClickException(f"the books disagree: {problems[0].text}")


@click.command(help=__doc__)
@click.option("--count", type=click.IntRange(1, 1_000_000), default=10_000, help="Messages of each kind.")
@click.argument("kinds", nargs=-1, type=click.Choice(list(STAND_INS)))
def main(count: int, kinds: tuple[str, ...]) -> None:
    for name in [name for name in os.environ if name.startswith("SMSENGINE_")]:
        del os.environ[name]  # an inherited one could aim the load at a real database
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger("warning"))
    with tempfile.TemporaryDirectory(prefix="smsengine-bench-") as folder:
        bridge.run(_measure, Path(folder), list(dict.fromkeys(kinds or STAND_INS)), count)


if __name__ == "__main__":
    main()
