"""Which ranks share a host."""

from collections import Counter
from dataclasses import dataclass

from npuscope.model.locations import MOST_RANKS_PER_HOST, name_in_folder
from npuscope.store.run_data import RunData
from npuscope.tables.job import RANKS

_USUAL_RANKS_PER_HOST = 8


@dataclass(frozen=True)
class Host:
    # Its lowest rank, as far as known, which tells hosts without a name apart.
    first_rank: int
    name: str | None = None


def host_of(run: RunData, rank: int) -> Host:
    """By its name, else by the rank's device number, else by the usual eight ranks to a host."""
    return run.derived(_known_hosts).get(rank) or Host(rank - rank % _USUAL_RANKS_PER_HOST)


def runs_on_cpus(run: RunData) -> bool:
    """Whether the host is the device, as in a gloo job."""
    return "CPU" in run.database_tables[RANKS]["chip"].to_pylist()


def _known_hosts(run: RunData) -> dict[int, Host]:
    rows = run.database_tables[RANKS].select(["rank", "host", "device_id"]).sort_by("rank").to_pylist()
    names = {row["rank"]: row["host"] for row in rows if row["host"]} or _names_from_folders(run)
    first_ranks = {name: rank for rank, name in reversed(names.items())}
    # A container can number its one device 0, whichever that is.
    devices = {row["rank"]: row["device_id"] for row in rows if row["device_id"] is not None}
    are_in_order = all(rank % _USUAL_RANKS_PER_HOST == each % _USUAL_RANKS_PER_HOST for rank, each in devices.items())
    by_device = {rank: Host(rank - device) for rank, device in devices.items() if are_in_order}
    return by_device | {rank: Host(first_ranks[name], name) for rank, name in names.items()}


def _names_from_folders(run: RunData) -> dict[int, str]:
    """A worker name that no ranks share, or more than a host holds, is no host's name."""
    names = {each.rank: name for each in run.captures if (name := name_in_folder(each.label))}
    counts = Counter(names.values()).values()
    return names if 1 < max(counts, default=0) <= MOST_RANKS_PER_HOST else {}
