"""The error that is meant for a person."""


class UserError(Exception):
    """A sentence that names a cause someone can fix. The command line prints it without a traceback."""
