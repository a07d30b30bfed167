"""How a request names a run: by its name or its uid, and with `@revision` after either to pin that revision."""

from typing import Protocol

PIN = "@"


class Revision(Protocol):
    @property
    def uid(self) -> str: ...

    @property
    def revision(self) -> str: ...


def pinned(run: Revision) -> str:
    """Names the run as it is now. A call with it gets that revision or a RunChangedError, whatever is renamed."""
    return f"{run.uid}{PIN}{run.revision}"
