"""A backup's layout, and PostgreSQL's programs that write and read its database.

It is a zip file with `manifest.json`, `database.dump` in pg_dump's own format, and `files/KEY` for each stored file.
"""

import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec import Struct

from smsengine.errors import UserError
from smsengine.storage import binaries
from smsengine.storage.queries import load_queries

Q = load_queries(__file__)
MANIFEST, DUMP, FILES = "manifest.json", "database.dump", "files/"
CHUNK = 1 << 20


class Manifest(Struct, kw_only=True):
    format: int = 1
    made_at: datetime
    made_by: str  # smsengine's version
    schema: int
    dumped_by: int  # pg_dump's major version
    key_proof: bytes  # sealed under the master key, so that a wrong one is refused before anything is written
    was_serving: bool
    files: int


@contextlib.contextmanager
def program(path: Path, url: str, *arguments: str, **pipes: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Run pg_dump or pg_restore for the length of the block, and raise its own words if it fails."""
    parts = urlsplit(url)
    environment = binaries.plain_environment() | {name: value for name, value in os.environ.items() if name[:2] == "PG"}
    if parts.password is not None:  # a command line is for all users to see
        environment["PGPASSWORD"] = unquote(parts.password)
        url = url.replace(f":{parts.password}@", "@", 1)
    with tempfile.TemporaryFile() as complaints:
        command = [str(path), "--no-password", "--no-owner", "--no-privileges", f"--dbname={url}", *arguments]
        child = subprocess.Popen(command, env=environment, stderr=complaints, **pipes)
        with contextlib.suppress(BrokenPipeError), child:  # it has given up, and says why
            try:
                yield child
            except BrokenPipeError:
                raise
            except BaseException:
                child.kill()
                raise
        if child.wait():
            complaints.seek(0)
            raise UserError(f"{path.name} failed: {complaints.read(1000).decode(errors='replace').strip()}")
