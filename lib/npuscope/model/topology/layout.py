"""Each rank's place in the job's parallel layout."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from npuscope.store.run_data import RunData
from npuscope.tables.job import PARALLEL_STRATEGY, RANKS

AXES = ("dp", "tp", "pp", "cp", "ep")
AXIS_OF_ROLE = {axis: axis for axis in AXES} | {"exp": "ep"}

# A rank's index along each axis that one source knows of.
_Indexes = dict[str, int]


@dataclass(frozen=True)
class Place:
    """The rank's index along each parallel axis; None where nothing tells it."""

    dp: int | None = None
    tp: int | None = None
    pp: int | None = None
    cp: int | None = None
    ep: int | None = None


def rank_places(run: RunData) -> dict[int, Place]:
    """For each captured rank: from group roles, else the parallel strategy, else the sizes in Megatron's order."""
    return run.derived(_place_ranks)


def _place_ranks(run: RunData) -> dict[int, Place]:
    declared = _declared_indexes(run)
    strategies = {row["rank"]: _strategy_indexes(row) for row in run.database_tables[PARALLEL_STRATEGY].to_pylist()}
    sizes = _parallel_sizes(run)
    assumed = {rank: _megatron_indexes(rank, sizes) for rank in run.ranks}
    if any(assumed[rank].get(axis, index) != index for rank in run.ranks for axis, index in declared[rank].items()):
        # The job uses another order, so only the axes that it does not split are known.
        assumed = {rank: {axis: 0 for axis, size in sizes.items() if size == 1} for rank in run.ranks}
    return {rank: Place(**(assumed[rank] | strategies.get(rank, {}) | declared[rank])) for rank in run.ranks}


def _declared_indexes(run: RunData) -> dict[int, _Indexes]:
    indexes: dict[int, _Indexes] = defaultdict(dict)
    for group in run.groups.values():
        if axis := AXIS_OF_ROLE.get(group.role or ""):
            for index, rank in enumerate(group.order):
                if rank is not None:
                    indexes[rank].setdefault(axis, index)
    return indexes


def _strategy_indexes(strategy: dict[str, Any]) -> _Indexes:
    if strategy["parallel_type"] == "stand_alone":
        return dict.fromkeys(AXES, 0)
    if (strategy["stage_count"] or 1) > 1:
        return {} if strategy["stage"] is None else {"pp": strategy["stage"]}
    if strategy["parallel_type"] == "data_parallel":
        return dict.fromkeys(AXES, 0) | {"dp": strategy["rank"]}
    return {"pp": 0}


def _parallel_sizes(run: RunData) -> dict[str, int]:
    """Empty unless a capture states sizes that multiply to the job's size. A stage count alone is too little."""
    for facts in run.database_tables[RANKS].to_pylist():
        if not (facts["tp_size"] or facts["dp_size"]):
            continue
        sizes = {axis: max(facts[f"{axis}_size"] or 1, 1) for axis in AXES}
        replica_size = sizes["tp"] * sizes["cp"] * sizes["pp"]
        world_size = facts["world_size"] or replica_size * sizes["dp"]
        sizes["dp"] = facts["dp_size"] or world_size // replica_size
        if replica_size * sizes["dp"] == world_size > max(run.ranks):
            return sizes
    return {}


def _megatron_indexes(rank: int, sizes: dict[str, int]) -> _Indexes:
    """tp varies fastest, then cp, dp and pp. Experts are spread over the ranks that cp and dp span."""
    if not sizes:
        return {}
    indexes, rest = {"ep": rank // sizes["tp"] % sizes["ep"]}, rank
    for axis in ("tp", "cp", "dp", "pp"):
        rest, indexes[axis] = divmod(rest, sizes[axis])
    return indexes
