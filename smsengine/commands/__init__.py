"""The subcommands of `smsengine`, and what they share."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import click

from smsengine import bridge, logs
from smsengine.config import Config, load

if TYPE_CHECKING:
    from smsengine.storage.database import Database
    from smsengine.storage.secrets import Vault

T = TypeVar("T")

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    default="config.toml",
    show_default=True,
    callback=lambda _context, _option, path: load(path),
    metavar="FILE",
    help="The node's configuration.",
)


def run_with_database(config: Config, job: Callable[["Database", "Vault"], Awaitable[T]]) -> T:
    """Run a short job, whether or not a node is running."""
    # Imported here because `send` and `simulate` start faster without them.
    from smsengine.storage.database import open_database
    from smsengine.storage.secrets import open_vault

    async def main() -> T:
        async with open_database(config) as database:
            return await job(database, await open_vault(config, database))

    logs.configure("warning", config.log.format)
    return bridge.run(main)
