"""Where a check runs, and on which devices."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from npuscope.check.names import parse_devices, require_host_numbering
from npuscope.client import Client
from npuscope.errors import UnavailableError
from npuscope.v1.check_pb2 import StartCheckRequest
from npuscope_cli.checking.running import say
from npuscope_cli.checking.suspects import Seat, find_seats
from npuscope_cli.mesh import open_mesh

# A quarter of the largest check, which is enough to call all the others slow.
_MOST_PEERS = 64


@dataclass(frozen=True)
class Selection:
    targets: Sequence[str]
    # The run whose suspects to add, if any; empty for the newest.
    run: str | None
    peer_count: int | None

    def peers_for(self, request: StartCheckRequest, device_counts: Mapping[str, int]) -> int:
        """By default they outnumber the suspects, which may all be equally slow. A suspect may be a whole node."""
        if self.peer_count is not None:
            return self.peer_count
        suspect_count = sum(device_counts.get(target, 1) for target in request.suspects)
        return min(suspect_count + 1, _MOST_PEERS) if suspect_count else 0


class Place(NamedTuple):
    client: Client
    # With the devices, and no plan yet.
    request: StartCheckRequest
    # To call once the check is started.
    started: Callable[[], None]


@contextmanager
def in_cluster(selection: Selection, server: str, tuner: str | None) -> Iterator[Place]:
    with Client.connect(server, tuner) as client:
        request = StartCheckRequest(targets=selection.targets, peer_count=selection.peer_count or 0)
        if selection.run is not None:
            counts = {node.status.name: len(node.status.devices) for node in client.collectors()}
            _add_suspects(request, _seats(client, selection.run, counts), counts)
            request.peer_count = selection.peers_for(request, counts)
        yield Place(client, request, lambda: None)


@contextmanager
def on_this_machine(selection: Selection, data_dir: Path | None, python: str) -> Iterator[Place]:
    # Imported here, as a check in a cluster has no use for the store.
    from npuscope_cli.checking.local import count_npus, local_checks, local_node

    names, request = list(selection.targets), StartCheckRequest(targets=[local_node()])
    if selection.run is not None:
        with open_mesh(data_dir, must_exist=True) as mesh:
            seats = _seats(mesh.client, selection.run, [local_node()])
        require_host_numbering(parse_devices(["npu:0"]))
        if not (count := count_npus(python)):
            raise UnavailableError(f"PyTorch sees no NPU under {python}; check the driver, and --job-python")
        names.append(f"npu:0-{count - 1}")
        _add_suspects(request, seats, {local_node(): count})
    with local_checks(data_dir, parse_devices(names), python) as (client, started):
        yield Place(client, request, started.set)


def _add_suspects(request: StartCheckRequest, seats: Sequence[Seat], device_counts: Mapping[str, int]) -> None:
    """Where a suspect's card is unknown, adds its whole node."""
    suspects = [seat for seat in seats if seat.is_suspect]
    request.suspects.extend(f"{seat.node}:{seat.card}" for seat in suspects if seat.card is not None)
    counts = Counter(seat.node for seat in suspects)
    for node in dict.fromkeys(seat.node for seat in suspects if seat.card is None):
        # If most of a node's cards are sound, they expose the slow ones. If not, only other nodes' cards can.
        has_own_peers = 2 * counts[node] < device_counts[node]
        (request.targets if has_own_peers else request.suspects).append(node)


def _seats(client: Client, run: str, nodes: Collection[str]) -> list[Seat]:
    seats = find_seats(client, run, nodes)
    for seat in seats:
        if seat.is_suspect:
            say(seat.describe())
    return seats
