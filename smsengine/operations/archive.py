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
from urllib.parse import parse_qsl, unquote, urlsplit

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


def _without_password(url: str) -> tuple[str, str | None]:
    """It may stand after the user's name, or among the options."""
    parts = urlsplit(url)
    place, password = url.partition("?")[0], dict(parse_qsl(parts.query)).get("password")
    if parts.password is not None:
        place, password = place.replace(f":{parts.password}@", "@", 1), unquote(parts.password)
    options = "&".join(option for option in parts.query.split("&") if not option.startswith("password="))
    return f"{place}?{options}" if options else place, password


@contextlib.contextmanager
def program(path: Path, url: str, *arguments: str, **pipes: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """Run pg_dump or pg_restore for the length of the block, and raise its own words if it fails."""
    url, password = _without_password(url)  # a command line is for all users to see
    environment = binaries.plain_environment() | {name: value for name, value in os.environ.items() if name[:2] == "PG"}
    if password is not None:
        environment["PGPASSWORD"] = password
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
