"""What a channel's copy takes along."""

from smsengine.storage.connection import Connection
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)


async def copy_columns(db: Connection, channel_id: int, copy_id: int) -> None:
    await db.execute(Q.copy_columns, channel_id=channel_id, copy_id=copy_id)
