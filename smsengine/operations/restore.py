"""Restores a backup into an empty database, and holds whatever may have been sent since it was made."""

import contextlib
import shutil
import subprocess
import zipfile
from pathlib import Path
from typing import NamedTuple

import msgspec
import trio

from smsengine.access import audit
from smsengine.access.audit import Actor, Change
from smsengine.config import Config
from smsengine.errors import UserError
from smsengine.files.store import Store, open_store
from smsengine.operations.archive import CHUNK, DUMP, FILES, MANIFEST, Manifest, Q, program
from smsengine.storage import binaries, migrate, private
from smsengine.storage.database import Connection, Database, reach
from smsengine.storage.secrets import Vault, read_key

HELD = "it was open in a restored backup, and may have been sent since"


class Restored(NamedTuple):
    manifest: Manifest
    messages: int  # held
    tasks: int


async def restore(config: Config, path: Path, actor: Actor, *, is_moving: bool) -> Restored:
    """`is_moving` says that nothing has run since the backup, so that nothing need be held."""
    try:
        with zipfile.ZipFile(path) as archive, private.sole_node(config.data_dir):
            manifest = _read_manifest(archive, path)
            _require_fit(manifest, config, is_moving=is_moving)
            async with contextlib.AsyncExitStack() as stack:
                url = config.database.url or await stack.enter_async_context(private.running(config.data_dir))
                db = stack.enter_context(contextlib.closing(await reach(Database(url))))
                await _load(db, url, archive, manifest, open_store(config))
                await migrate.migrate(db)
                return await _finish(db, actor, manifest, is_moving=is_moving)
    except (zipfile.BadZipFile, EOFError) as error:
        raise UserError(f"{path} is damaged, or is not a backup: {error}.") from None
    except OSError as error:
        raise UserError(f"Cannot restore {path}: {error.strerror or error}.") from None


def _read_manifest(archive: zipfile.ZipFile, path: Path) -> Manifest:
    try:
        archive.getinfo(DUMP)
        with archive.open(MANIFEST) as file:
            return msgspec.json.decode(file.read(CHUNK), type=Manifest)
    except (KeyError, msgspec.DecodeError):
        raise UserError(f"{path} is not a backup that `smsengine backup` made.") from None


def _require_fit(manifest: Manifest, config: Config, *, is_moving: bool) -> None:
    if manifest.format != 1 or manifest.schema > len(migrate.steps()):
        raise UserError(f"The backup was made by smsengine {manifest.made_by}. Restore it with that one or a later.")
    if is_moving and manifest.was_serving:
        raise UserError("A node was running during this backup, so --moving could send messages twice. Leave it out.")
    if not config.key_file.exists():
        raise UserError(f"The master key {config.key_file} is missing. A backup does not hold it: put your copy there.")
    if not Vault(read_key(config.key_file)).fits(manifest.key_proof):
        raise UserError(f"{config.key_file} is not the master key under which this backup was made.")


async def _load(db: Connection, url: str, archive: zipfile.ZipFile, manifest: Manifest, store: Store) -> None:
    """The mark keeps every node off the database until the restore is whole. After a failure it can be run again."""
    tables, is_marked = await db.fetchrow(Q.contents)
    if tables and not (is_marked and await db.fetchval(Q.read_mark) == manifest.made_at.isoformat()):
        raise UserError("The database is not empty. Restore into a new data folder, or into a database just created.")
    if not tables:
        server = db.raw.get_server_version().major
        folder, _ = await trio.to_thread.run_sync(binaries.find_clients, max(server, manifest.dumped_by))
        await db.execute(Q.make_mark)
        await db.execute(Q.set_mark, made_at=manifest.made_at.isoformat())

        def load_database() -> None:
            with (
                archive.open(DUMP) as dump,
                program(folder / "pg_restore", url, "--single-transaction", stdin=subprocess.PIPE) as child,
            ):
                assert child.stdin
                shutil.copyfileobj(dump, child.stdin, CHUNK)

        await trio.to_thread.run_sync(load_database)

    def load_files() -> None:
        for entry in archive.infolist():
            if entry.filename.startswith(FILES):
                with archive.open(entry) as source:
                    store.put(entry.filename.removeprefix(FILES), source, entry.file_size)

    await trio.to_thread.run_sync(load_files)


async def _finish(db: Connection, actor: Actor, manifest: Manifest, *, is_moving: bool) -> Restored:
    await db.execute("ANALYZE")
    await db.execute("BEGIN")
    await db.execute(Q.forget_nodes)
    messages, tasks = (0, 0) if is_moving else await db.fetchrow(Q.hold_open_work, reason=HELD)
    detail = {"held_messages": messages, "paused_tasks": tasks}
    await audit.record(db, actor, Change("created", "restore", None, manifest.made_at.isoformat(), detail))
    await db.execute(Q.drop_mark)
    await db.execute("COMMIT")
    return Restored(manifest, messages, tasks)
