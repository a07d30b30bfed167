"""Makes an answer that takes many calls come from one revision of a run."""

from collections.abc import Callable

from npuscope.client import Client
from npuscope.errors import NpuscopeError, RunChangedError
from npuscope.v1.parser_pb2 import GetRunRequest
from npuscope.v1.run_pb2 import Run

_ATTEMPTS = 3


def from_one_revision[T](
    client: Client, reference: str, read: Callable[[Run], T], read_arriving: Callable[[Run], T] | None = None
) -> T:
    """`read(run)`, whose calls pin the run, done again if a capture joined or left meanwhile.

    A run whose captures are arriving may never hold still, so `read_arriving` then answers instead.
    """
    run = client.parser.GetRun(GetRunRequest(run=reference)).run
    for _ in range(_ATTEMPTS):
        try:
            return read(run)
        except NpuscopeError:
            # A change can also show as a file that is gone, or a page token that is out of date.
            before, run = run, client.parser.GetRun(GetRunRequest(run=reference or run.uid)).run
            if run.revision == before.revision:
                raise
        if run.arriving and read_arriving:
            return read_arriving(run)
    raise RunChangedError(f"run {run.name} keeps changing; try again once its captures have arrived")
