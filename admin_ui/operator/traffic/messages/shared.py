"""What the pages about messages, uplinks and deliveries share."""

from collections.abc import Awaitable, Callable, Iterable

from msgspec import Struct

from admin_ui.framework.area import Area
from admin_ui.framework.values import BigId
from admin_ui.framework.visit import Visit
from smsengine.cmpp.stamps import unsigned
from smsengine.messages.actions import for_each
from smsengine.messages.facts import application_name
from smsengine.sending.snapshot import Snapshot

area = Area("messages")


class Refused(Struct):
    id: BigId
    cause: str


class Tally(Struct):
    """What became of the rows that were ticked."""

    done: int
    refused: list[Refused]


class Revealed(Struct):
    number: str
    content: str


def snapshot_of(visit: Visit) -> Snapshot:
    return visit.node.engine.router.snapshot


def big(id_: int | None) -> BigId | None:
    return None if id_ is None else BigId(id_)


def msg_id(stored: int | None) -> str | None:
    """As the peer knows it."""
    return str(unsigned(stored)) if stored else None


def name_of_channel(visit: Visit, channel_id: int) -> str:
    channel = snapshot_of(visit).channels.get(channel_id)
    return channel.name if channel else f"#{channel_id}"


def wake_node(visit: Visit) -> None:
    """Once the request is committed, so that the page that follows shows its effect."""
    visit.finishers.append(lambda _: visit.node.engine.journal.poll_soon())


async def in_bulk(visit: Visit, ids: Iterable[int], deed: Callable[[int], Awaitable[object]]) -> Tally:
    causes = await for_each(map(int, ids), deed)
    refused = [Refused(BigId(id_), cause) for id_, cause in causes.items() if cause]
    wake_node(visit)
    return Tally(len(causes) - len(refused), refused)


async def choices(visit: Visit) -> dict[str, object]:
    snapshot = snapshot_of(visit)
    applications = sorted(snapshot.accounts.values(), key=lambda each: (each.tenant.name, each.name))
    return {
        "tenants": {each.tenant.id: each.tenant.name for each in applications},
        "applications": {each.id: application_name(snapshot, each.id) for each in applications},
        "channels": {each.id: each.name for each in sorted(snapshot.channels.values(), key=lambda each: each.name)},
    }
