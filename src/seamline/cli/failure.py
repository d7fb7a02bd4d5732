"""How a subcommand gives up."""


class Failure(Exception):
    """Ends the command with this message, no traceback and exit status 1."""
