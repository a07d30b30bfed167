"""Which host and card each rank ran on.

A capture's device number is the one that its process saw. A container numbers its cards from 0, and so does
ASCEND_RT_VISIBLE_DEVICES, and no capture tells whether either applied. Only a rank table gives the physical card.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from npuscope.rpc.fields import field_or_none
from npuscope.v1.parser_pb2 import Capture
from npuscope.v1.run_pb2 import Location

if TYPE_CHECKING:
    from npuscope.store.run_data import RunData

# Unless it is given a worker name, the profiler names a capture's folder after the host, the process and the time.
_FOLDER = re.compile(r"(?:^|/)([^/]+)_\d+_\d{14,}_ascend_(?:pt|ms)(?:/|$)")
_WORKER_NAME = re.compile(r"(worker[_-]?)?\d+|(.*[_-])?rank[_-]?\d+.*", re.IGNORECASE)
MOST_RANKS_PER_HOST = 16
_USUAL_RANKS_PER_HOST = 8


def rank_locations(run: RunData) -> dict[int, Location]:
    """By captured rank."""
    return locate(describe_captures(run), {capture.node for capture in run.captures if capture.node_has_collector})


def describe_captures(run: RunData) -> list[Capture]:
    # Imported here, as a command with a server uses `locate` and has no use for Arrow.
    from npuscope.tables.job import RANKS

    facts = run.database_tables[RANKS].select(["rank", "host", "device_id", "level"]).to_pylist()
    return [
        Capture(path=each.label, digest=each.digest, node=each.node, physical_device_id=each.physical_device_id, **fact)
        for each, fact in zip(run.captures, facts, strict=True)
    ]


def locate(captures: Sequence[Capture], collectors: Collection[str]) -> dict[int, Location]:
    """By rank. `collectors` names the machines that run one."""
    hosts = _own_hosts(captures)
    nodes = _senders_that_ran_them(captures, hosts, collectors)
    locations = {}
    for capture in captures:
        node = capture.node if capture.node in nodes else None
        host, card = hosts.get(capture.rank, node), _physical_card(capture)
        locations[capture.rank] = Location(
            rank=capture.rank,
            host=host,
            device=field_or_none(capture, "device_id") if card is None else card,
            device_may_be_renumbered=card is None and capture.HasField("device_id"),
            host_may_be_worker_name=not capture.host and capture.rank in hosts and host != node,
            node=node if node and host and node.lower() != host.lower() else None,
        )
    return locations


def name_in_folder(path: str) -> str | None:
    """`node7` from `node7_82442_20260603141612661_ascend_pt`. It can be a worker name that the job chose."""
    return found[1] if (found := _FOLDER.search(path)) else None


def _own_hosts(captures: Sequence[Capture]) -> dict[int, str]:
    """By rank: the host in the capture or its rank table, or else in its folder's name."""
    by_name = defaultdict(list)
    for capture in captures:
        if (name := name_in_folder(capture.path)) and not _WORKER_NAME.fullmatch(name):
            by_name[name].append(capture)
    from_folders = {each.rank: name for name, named in by_name.items() if _fit_one_host(named) for each in named}
    # Most hosts have eight cards, so one name for all of a larger run is more likely the job's.
    if len(by_name) == 1 and len(from_folders) > _USUAL_RANKS_PER_HOST:
        from_folders = {}
    return from_folders | {capture.rank: capture.host for capture in captures if capture.host}


def _senders_that_ran_them(captures: Sequence[Capture], hosts: dict[int, str], collectors: Collection[str]) -> set[str]:
    """A sender is where its captures were made, unless it read a shared disk, or a person copied them there."""
    by_sender = defaultdict(list)
    for capture in captures:
        by_sender[capture.node].append(capture)
    pairs = {(capture.node, hosts[capture.rank].lower()) for capture in captures if capture.rank in hosts}
    if not len(pairs) == len({sender for sender, _ in pairs}) == len({host for _, host in pairs}):
        return set()
    senders = {sender for sender, sent in by_sender.items() if sender and _fit_one_host(sent)}
    # Anyone can send a whole job's folder once, from any machine.
    return senders if len(by_sender) > 1 else senders.intersection(collectors)


def _fit_one_host(captures: Sequence[Capture]) -> bool:
    devices = [capture.device_id for capture in captures if capture.HasField("device_id")]
    return len(captures) <= MOST_RANKS_PER_HOST and len(set(devices)) == len(devices)


def _physical_card(capture: Capture) -> int | None:
    """Renumbering only lowers a number, so a table that gives a lower one than the capture is another job's."""
    is_known = capture.HasField("physical_device_id") and capture.physical_device_id >= capture.device_id
    return capture.physical_device_id if is_known else None
