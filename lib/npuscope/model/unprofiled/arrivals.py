"""When unprofiled ranks arrived at the instances that they share with profiled ones."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_argmax, group_ids, group_median, group_min
from npuscope.model.collectives.instances import Instances
from npuscope.model.collectives.ops import Ops
from npuscope.model.topology.peers import Peers
from npuscope.store.run_data import RunData

# Stands for whichever of a group's unprofiled ranks came last, where nothing tells which that was.
UNNAMED = -1

_WAITS_FOR_UNPROFILED = """
SELECT waits.rank, op_index, member.rank AS unprofiled,
    if(waits.duration_ns > $arrival_ratio * (waits.start_ns - ops.start_ns), waits.start_ns, ops.start_ns)
        + waits.duration_ns AS end_ns
FROM comm_waits waits
JOIN comm_ops ops USING (rank, op_index)
JOIN group_members member ON member.group_key = ops.group_key AND member.local_rank = waits.peer
WHERE member.rank NOT IN (SELECT unnest($ranks))
"""
# A wait this much shorter than the time before it is for a later phase of the op, not for the peer's arrival.
_ARRIVAL_WAIT_RATIO = 0.1
# An op counts as held up only past these multiples of the time that it should take.
_PAST_LIKE_OPS = 1.1
_PAST_OTHER_SIZES = 3.0
_LEAST_DELAY_NS = 1_000_000


@dataclass(frozen=True, eq=False)
class Arrivals:
    """One row for each unprofiled rank at each instance, by rank and time."""

    # Its global rank, or UNNAMED.
    rank: Ids
    instance: Ids
    # The op of the profiled rank that came last to that instance.
    op: Ids
    # On the common clock. The latest that it can have been, unless that is after all profiled members.
    time: Values
    # Whether a wait that names it shows its arrival, rather than only the op's length.
    is_seen: Flags


def may_lack_members(ops: Ops, instances: Instances) -> Flags:
    """Per op: whether its instance may have members that were not captured."""
    present = set(ops.members.ranks.tolist())
    may_lack = np.array([not group.order or not present.issuperset(group.order) for group in ops.groups])
    return np.asarray(may_lack[ops.group] & ~(ops.is_p2p & (instances.size[instances.instance] > 1)))


def find_arrivals(run: RunData, ops: Ops, instances: Instances, peers: Peers, is_partial: Flags) -> Arrivals:
    """From the waits that name a rank, else from how much too long the op took."""
    # Per op: the time after the last profiled member's arrival, and what that is where no member is missing.
    after_last = instances.end - instances.last_start[instances.instance]
    usual = group_median(peers.position, np.where(is_partial, np.nan, after_last))[peers.position]
    overrun = np.where(after_last > _PAST_LIKE_OPS * usual, after_last - usual, 0)
    overrun = np.where(np.isnan(usual), _overrun_by_size(ops, after_last), overrun)
    most_overrun = np.nan_to_num(after_last - usual, nan=np.inf)

    present = set(ops.members.ranks.tolist())
    missing = [[UNNAMED if rank is None else rank for rank in g.order if rank not in present] for g in ops.groups]
    # A rank that can be blamed by name somewhere must be followed through its other instances too.
    nameable = {ranks[0] for ranks in missing if len(ranks) == 1} - {UNNAMED}
    waits, last_op = _waits_by_instance(run, ops, instances), group_argmax(instances.instance, instances.start)
    rows: list[tuple[int, int, float, bool]] = []
    for op in last_op[is_partial[last_op]].tolist():
        candidates = [int(ops.peer[op])] if ops.is_p2p[op] and ops.peer[op] >= 0 else missing[ops.group[op]]
        if present.intersection(candidates):
            continue
        named, start = waits.get(int(instances.instance[op]), {}), instances.start[op]
        # On a ring a rank waits for its neighbour only, which may be passing another's delay on.
        if named and len(named) >= len(candidates):
            rows += [(rank, op, min(time, start + most_overrun[op]), True) for rank, time in named.items()]
        elif len(candidates) == 1:
            rows.append((candidates[0], op, start + overrun[op], False))
        else:
            rows.append((UNNAMED, op, start + overrun[op], False))
            rows += [(rank, op, start, False) for rank in nameable.intersection(candidates)]
    return _in_order(instances, rows)


def _in_order(instances: Instances, rows: list[tuple[int, int, float, bool]]) -> Arrivals:
    found = np.array(rows, [("rank", np.int64), ("op", np.int64), ("time", np.float64), ("is_seen", bool)])
    found = found[np.lexsort((instances.end[found["op"]], found["rank"]))]
    op = found["op"]
    return Arrivals(
        found["rank"], instances.instance[op], op, np.minimum(found["time"], instances.end[op]), found["is_seen"]
    )


def _waits_by_instance(run: RunData, ops: Ops, instances: Instances) -> dict[int, dict[int, float]]:
    """When the longest wait for each unprofiled rank ended, on the captured rank where that was earliest."""
    waits = run.query(
        _WAITS_FOR_UNPROFILED, {"ranks": ops.members.ranks.tolist(), "arrival_ratio": _ARRIVAL_WAIT_RATIO}
    )
    rank, op_index, unprofiled, end_ns = (np.asarray(column) for column in waits.columns)
    keys, wanted = ops.rank << 32 | ops.op_index, rank << 32 | op_index
    op = np.minimum(np.searchsorted(keys, wanted), len(ops) - 1)
    found = keys[op] == wanted
    op, unprofiled = op[found], unprofiled[found]
    end = instances.clocks.aligned(ops.member[op], end_ns[found] - ops.members.origin_ns[ops.member[op]])
    earliest = group_argmax(group_ids(instances.instance[op], unprofiled), -end)
    by_instance: dict[int, dict[int, float]] = defaultdict(dict)
    for row in earliest.tolist():
        by_instance[int(instances.instance[op[row]])][int(unprofiled[row])] = float(end[row])
    return by_instance


def _overrun_by_size(ops: Ops, after_last: Values) -> Values:
    """Time far beyond what the group's other ops of this type needed, scaled up where they were smaller."""
    overrun = np.zeros(len(ops))
    sized = np.flatnonzero((ops.size > 0) & ~ops.is_p2p & (after_last > 0))
    family = group_ids(ops.group[sized], ops.op_type[sized])
    order = np.lexsort((ops.size[sized], family))
    for rows in np.split(sized[order], np.flatnonzero(np.diff(family[order])) + 1):
        sizes, size_index = np.unique(ops.size[rows], return_inverse=True)
        quickest = group_min(size_index, after_last[rows])
        by_larger = np.minimum.accumulate(quickest[::-1])[::-1]
        needed = np.minimum(by_larger, np.minimum.accumulate(quickest / sizes) * sizes)[size_index]
        is_late = after_last[rows] > _PAST_OTHER_SIZES * needed + _LEAST_DELAY_NS
        overrun[rows] = np.where(is_late, after_last[rows] - needed, 0)
    return overrun
