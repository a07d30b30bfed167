"""Errors whose message is meant for the user."""


class NpuscopeError(Exception):
    """Shown as one line, without a traceback."""


class NotFoundError(NpuscopeError):
    """The named run, rank, step or file does not exist."""


class InvalidInputError(NpuscopeError):
    """A request, setting or file cannot be used as it is."""


class LimitError(InvalidInputError):
    """Input is past a stated limit."""


class UnavailableError(NpuscopeError):
    """A server, disk or store cannot be used now; the same call may work later."""


class RunChangedError(UnavailableError):
    """The run is no longer at the revision that the request pins."""


def describe_crash(error: Exception) -> str:
    """One line on an error that was never meant for the user."""
    return f"{type(error).__name__}: {error}".partition("\n")[0]
