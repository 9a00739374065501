"""The `smsengine` command."""

from importlib import import_module

import click

from smsengine.errors import UserError

# A command's module is imported only when it runs, so that each starts quickly.
_MODULES = {
    "init": "init",
    "serve": "serve",
    "apply": "apply",
    "import": "lists",
    "demo": "demo",
    "simulate": "simulate",
    "send": "send",
    "trace": "trace",
    "check": "check",
    "messages": "messages",
    "uplinks": "uplinks",
    "reports": "reports",
    "purge": "purge",
    "backup": "operations",
    "restore": "operations",
    "rotate-key": "operations",
    "doctor": "operations",
    "token": "token",
    "users": "users",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"smsengine.commands.{_MODULES[cmd_name]}")).values()
        return next(member for member in members if isinstance(member, click.Command) and member.name == cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except (UserError, BaseExceptionGroup) as error:
            cause: BaseException = error
            while isinstance(cause, BaseExceptionGroup):  # nurseries wrap what their tasks raise
                cause = cause.exceptions[0]
            if isinstance(cause, UserError):
                raise click.ClickException(str(cause)) from None
            if isinstance(cause, KeyboardInterrupt):
                raise click.Abort from None
            raise


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="smsengine")
def main() -> None:
    """An SMS platform: CMPP in, CMPP out, every message stored and billed."""
