"""The nodes and cards of the ranks that a run's diagnosis finds slow."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from npuscope.client import Client
from npuscope.errors import NotFoundError
from npuscope.model.locations import locate, name_in_folder
from npuscope.rpc.fields import field_or_none
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_COMPUTE, DiagnoseRequest
from npuscope.v1.parser_pb2 import Capture, GetRunRequest

_INSTEAD = "name its node instead, with --server, or on that machine give --local npu:0-7"


@dataclass(frozen=True)
class Seat:
    rank: int
    node: str
    # The physical card, if it is known.
    card: int | None
    is_suspect: bool
    # Whether only the collector that shipped the capture tells its node.
    is_by_sender: bool

    def describe(self) -> str:
        basis = ", whose collector shipped its capture" if self.is_by_sender else ""
        if self.card is not None:
            return f"Rank {self.rank} computes slowly, on device {self.card} of {self.node}{basis}."
        return (
            f"Rank {self.rank} computes slowly, on {self.node}{basis}. No rank table gives its physical card, and "
            "a container may have renumbered the cards, so all of that node's are checked."
        )


def find_seats(client: Client, run: str, nodes: Collection[str]) -> list[Seat]:
    """Every suspect, and the other ranks that can be placed on one of `nodes`."""
    found = client.parser.GetRun(GetRunRequest(run=run))
    causes = client.tuner.Diagnose(DiagnoseRequest(run=found.run.name)).causes
    ranks = {rank for cause in causes if cause.kind == CAUSE_KIND_SLOW_COMPUTE for rank in cause.ranks}
    if not ranks:
        raise NotFoundError(f"the diagnosis of run {found.run.name} blames no rank for slow compute")
    return place_ranks(found.captures, ranks, nodes)


def place_ranks(captures: Sequence[Capture], suspects: Collection[int], nodes: Collection[str]) -> list[Seat]:
    by_name = {node.lower(): node for node in nodes}
    seats = []
    for capture, location in zip(captures, locate(captures, nodes).values(), strict=True):
        # A node of that name shows that a folder's name is a host's.
        names = [name.lower() for name in (capture.host, name_in_folder(capture.path)) if name]
        named = next((by_name[name] for name in names if name in by_name), None)
        if node := named or by_name.get((location.node or location.host).lower()):
            card = None if location.device_may_be_renumbered else field_or_none(location, "device")
            seats.append(Seat(capture.rank, node, card, capture.rank in suspects, is_by_sender=not named))
        elif capture.rank in suspects:
            where = f"{names[0]}, and no node here has that name" if names else "a host that its capture does not name"
            raise NotFoundError(f"rank {capture.rank} ran on {where}; {_INSTEAD}")
    return seats
