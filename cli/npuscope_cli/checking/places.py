"""Where a check runs, and on which devices."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from npuscope.check.names import parse_devices, require_host_numbering
from npuscope.client import Client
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

    def peers_for(self, seats: Sequence[Seat]) -> int:
        """By default they outnumber the suspects, which may all be equally slow."""
        if self.peer_count is not None:
            return self.peer_count
        return min(sum(seat.is_suspect for seat in seats) + 1, _MOST_PEERS)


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
            seats = _seats(client, selection.run, [node.status.name for node in client.collectors()])
            request.suspects.extend(f"{seat.node}:{seat.device_id}" for seat in seats if seat.is_suspect)
            request.peer_count = selection.peers_for(seats)
        yield Place(client, request, lambda: None)


@contextmanager
def on_this_machine(selection: Selection, data_dir: Path | None) -> Iterator[Place]:
    # Imported here, as a check in a cluster has no use for the store.
    from npuscope_cli.checking.local import local_checks, local_node

    names, suspects = list(selection.targets), []
    if selection.run is not None:
        with open_mesh(data_dir, must_exist=True) as mesh:
            seats = _seats(mesh.client, selection.run, [local_node()])
        peers = [seat for seat in seats if not seat.is_suspect][: selection.peers_for(seats)]
        names += [f"npu:{seat.device_id}" for seat in seats if seat.is_suspect or seat in peers]
        suspects = [f"{local_node()}:npu:{seat.device_id}" for seat in seats if seat.is_suspect]
        require_host_numbering(parse_devices(names))
    with local_checks(data_dir, parse_devices(names)) as (client, started):
        yield Place(client, StartCheckRequest(targets=[local_node()], suspects=suspects), started.set)


def _seats(client: Client, run: str, nodes: Collection[str]) -> list[Seat]:
    seats = find_seats(client, run, nodes)
    for seat in seats:
        if seat.is_suspect:
            say(seat.describe())
    return seats
