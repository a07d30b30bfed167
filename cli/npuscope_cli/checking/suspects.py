"""The nodes and cards of the ranks that a run's diagnosis finds slow.

A capture's device number is the one that its process saw. A container numbers its cards from 0, and so does
ASCEND_RT_VISIBLE_DEVICES, and no capture tells whether either applied. Only a rank table gives the physical card.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from npuscope.client import Client
from npuscope.errors import NotFoundError
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_COMPUTE, DiagnoseRequest
from npuscope.v1.parser_pb2 import Capture, GetRunRequest

# torch_npu's default name for a capture.
_NAMED_FOR_HOST = re.compile(r"(?:^|/)([^/]+)_[0-9]+_[0-9]{14,17}_ascend_pt(?:/|$)")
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
    senders = _senders_of_one_host(captures).intersection(nodes)
    seats = []
    for capture in captures:
        named = next((by_name[host] for host in _hosts(capture) if host in by_name), None)
        if named or capture.node in senders:
            seats.append(Seat(capture.rank, named or capture.node, _card(capture), capture.rank in suspects, not named))
        elif capture.rank in suspects:
            raise NotFoundError(f"{_why_unplaced(capture)}; {_INSTEAD}")
    return seats


def _card(capture: Capture) -> int | None:
    """Renumbering only lowers a number, so a table that gives a lower one than the capture is another job's."""
    is_known = capture.HasField("physical_device_id") and capture.physical_device_id >= capture.device_id
    return capture.physical_device_id if is_known else None


def _hosts(capture: Capture) -> list[str]:
    return [host.lower() for host in (capture.host, *_NAMED_FOR_HOST.findall(capture.path)) if host]


def _senders_of_one_host(captures: Sequence[Capture]) -> set[str]:
    """A pod's name is not its node's, so the sender is the best witness, unless it read a shared disk."""
    by_sender: dict[str, list[Capture]] = {}
    for capture in captures:
        by_sender.setdefault(capture.node, []).append(capture)
    hosts = {sender: {host for each in sent for host in _hosts(each)[:1]} for sender, sent in by_sender.items()}
    every_host = [host for own in hosts.values() for host in own]
    if len(every_host) > len(set(every_host)) or any(len(own) > 1 for own in hosts.values()):
        return set()
    return {sender for sender, sent in by_sender.items() if len({each.device_id for each in sent}) == len(sent)}


def _why_unplaced(capture: Capture) -> str:
    if hosts := _hosts(capture):
        return f"rank {capture.rank} ran on {hosts[0]}, and no node here has that name"
    return f"rank {capture.rank} ran on a host that its capture does not name"
