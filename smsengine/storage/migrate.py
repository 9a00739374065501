"""Schema migrations: migrations/NNNN_name.sql, applied in order, each committed together with its number."""

from pathlib import Path

import structlog

from smsengine.errors import UserError
from smsengine.storage.connection import Connection
from smsengine.storage.queries import load_queries

log = structlog.get_logger()
Q = load_queries(__file__)
MIGRATIONS = Path(__file__).with_name("migrations")


def steps(folder: Path = MIGRATIONS) -> list[Path]:
    files = sorted(folder.glob("[0-9]*.sql"))
    if [int(file.name.partition("_")[0]) for file in files] != list(range(1, len(files) + 1)):
        raise RuntimeError(f"the migrations in {folder} must be numbered from 1, without a gap or a repeat")
    return files


async def migrate(connection: Connection, folder: Path = MIGRATIONS) -> None:
    """Apply what the database lacks. If this raises, close the connection: that rolls back the step in hand."""
    files = steps(folder)
    while True:
        await connection.execute(Q.begin_migration)
        if not await connection.fetchval(Q.has_versions):
            await connection.execute(Q.create_versions)
        version = await connection.fetchval(Q.current_version)
        if version > len(files):
            raise UserError(
                f"The database has schema version {version}, but this smsengine knows only up to {len(files)}. "
                "Upgrade smsengine, or restore a backup made before the newer one ran."
            )
        if version == len(files):
            await connection.execute("COMMIT")
            return
        if not await connection.fetchval(Q.keep_nodes_out):
            raise UserError(
                "This smsengine must change the schema, and an older one is serving. Stop every node first."
            )
        file = files[version]
        await connection.execute(file.read_text(encoding="utf-8"))
        await connection.execute(Q.record_version, version=version + 1, name=file.stem)
        await connection.execute("COMMIT")
        log.info("database migrated", to=file.stem)
