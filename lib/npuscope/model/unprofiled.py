"""What the captured ranks show of those that were not captured: when they arrived, and how much too late."""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from npuscope.model.arrays import (
    Flags,
    Ids,
    Values,
    group_argmax,
    group_ids,
    group_median,
    group_min,
    group_sum,
    previous_rows,
)
from npuscope.model.collectives.instances import Instances
from npuscope.model.collectives.ops import Ops
from npuscope.model.timeline import ISSUE, Timeline
from npuscope.model.topology.peers import NO_STAGE, Peers, group_stages
from npuscope.store.run_data import RunData
from npuscope.v1.run_pb2 import Coverage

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
# A wait this short is for a peer that was already there.
_HANDSHAKE_NS = 100_000
# A rank that follows the last captured one within this share of its time since it was seen was passing that wait on.
_RELAY_RATIO = 0.025
# An op counts as held up only past these multiples of the time that it should take.
_PAST_LIKE_OPS = 1.1
_PAST_OTHER_SIZES = 3.0
_LEAST_DELAY_NS = 1_000_000


@dataclass(frozen=True, eq=False)
class UnprofiledRanks:
    """One row for each unprofiled rank at each instance."""

    # Its global rank, or UNNAMED.
    rank: Ids
    # NO_STAGE unless it shares a group with captured ranks of its stage.
    stage: Ids
    instance: Ids
    # A captured op of that instance, and of the instance that the unprofiled rank came from (or -1).
    op: Ids
    earlier_op: Ids
    # When it left that earlier instance, or 0.
    left: Values
    # On the common clock. Where it was not seen to be late, the time at which its peers would have come.
    arrival: Values
    # When it would have arrived if it were as quick as its peers.
    due: Values
    # How much later it came than that, and than every captured member.
    own_delay: Values
    # Whether a wait that names it shows its arrival, rather than only the op's length.
    is_seen: Flags


class _Arrival(NamedTuple):
    time: float
    is_seen: bool


def find_unprofiled(run: RunData, ops: Ops, instances: Instances, timeline: Timeline, peers: Peers) -> UnprofiledRanks:
    instance, last_start = instances.instance, instances.last_start
    is_partial = _is_partial(ops, instances)
    if not is_partial.any() or _has_every_rank(run, ops):
        ids, times = np.zeros(0, np.int64), np.zeros(0)
        return UnprofiledRanks(ids, ids, ids, ids, ids, times, times, times, times, np.zeros(0, bool))
    last_op = group_argmax(instance, instances.start)
    after_last = instances.end - last_start[instance]
    usual_transfer = group_median(peers.position, np.where(is_partial, np.nan, after_last))[peers.position]
    arrivals = _arrivals(run, ops, instances, last_op[is_partial[last_op]], after_last, usual_transfer)
    ordered = sorted(arrivals, key=lambda key: (key[0], instances.end[last_op[key[1]]]))
    rank, at = np.array(ordered, np.int64).reshape(-1, 2).T
    op, is_seen = last_op[at], np.array([arrivals[key].is_seen for key in ordered], bool)
    seen = np.minimum([arrivals[key].time for key in ordered], instances.end[op])
    earlier_op = _earlier_ops(ops, instances, timeline, rank, op, np.maximum(seen, last_start[at]))
    left = np.where(earlier_op >= 0, instances.end[earlier_op], 0)
    lead_up = _usual_lead_ups(ops, instances, timeline, peers)[op]
    on_time = left + np.nan_to_num(lead_up)
    # Waiting for a pipeline's neighbour is normal, so only what like ops do not wait counts.
    usual_duration = group_median(peers.position, np.where(is_partial, np.nan, ops.duration))[peers.position]
    unusual_wait = np.nan_to_num(ops.duration - usual_duration)[op]
    due = np.where(ops.is_p2p[op], np.fmax(on_time, seen - unusual_wait), on_time)
    is_last = seen - last_start[at] > np.maximum(_HANDSHAKE_NS, _RELAY_RATIO * (seen - left))
    arrival = np.where(is_last, seen, np.minimum(on_time, last_start[at]))
    stage = _stages(ops, peers, rank, op)
    # Stages reach a collective at different times, so only a captured rank of its own stage shows when it was due.
    has_like = np.isin(stage * instances.count + at, peers.stage[ops.member] * instances.count + instance)
    due = np.clip(np.where(has_like | ops.is_p2p[op], due, arrival), left, np.maximum(arrival, left))
    own_delay = np.maximum(arrival - np.maximum(due, last_start[at]), 0)
    return UnprofiledRanks(rank, stage, at, op, earlier_op, left, arrival, due, own_delay, is_seen)


def _stages(ops: Ops, peers: Peers, rank: Ids, op: Ids) -> Ids:
    of_group = group_stages(ops, peers)
    of_rank = {
        each: stage
        for group, stage in zip(ops.groups, of_group.tolist(), strict=True)
        if stage != NO_STAGE
        for each in group.members
    }
    return np.where(rank == UNNAMED, of_group[ops.group[op]], [of_rank.get(each, NO_STAGE) for each in rank.tolist()])


def _has_every_rank(run: RunData, ops: Ops) -> bool:
    return run.coverage.size_source == Coverage.SIZE_SOURCE_STATED and len(ops.ranks) == run.coverage.world_size


def _is_partial(ops: Ops, instances: Instances) -> Flags:
    """Per op: whether its instance may have members that were not captured."""
    present = set(ops.ranks.tolist())
    may_lack = np.array([not group.order or not present.issuperset(group.order) for group in ops.groups])
    return np.asarray(may_lack[ops.group] & ~(ops.is_p2p & (instances.size[instances.instance] > 1)))


def _arrivals(
    run: RunData, ops: Ops, instances: Instances, last_ops: Ids, after_last: Values, usual_transfer: Values
) -> dict[tuple[int, int], _Arrival]:
    """By unprofiled rank and instance: from the waits that name it, else from how much too long the op took."""
    present = set(ops.ranks.tolist())
    unprofiled = [[UNNAMED if rank is None else rank for rank in g.order if rank not in present] for g in ops.groups]
    # A rank that can be blamed by name somewhere must be followed through its other instances too.
    nameable = {ranks[0] for ranks in unprofiled if len(ranks) == 1} - {UNNAMED}
    waits = _waits_by_instance(run, ops, instances)
    overrun = np.where(after_last > _PAST_LIKE_OPS * usual_transfer, after_last - usual_transfer, 0)
    overrun = np.where(np.isnan(usual_transfer), _overrun_by_size(ops, after_last), overrun)
    arrivals: dict[tuple[int, int], _Arrival] = {}
    for op in last_ops.tolist():
        instance, candidates = int(instances.instance[op]), unprofiled[ops.group[op]]
        if ops.is_p2p[op] and ops.peer[op] >= 0:
            candidates = [] if ops.peer[op] in present else [int(ops.peer[op])]
            if not candidates:
                continue
        named, start = waits.get(instance, {}), instances.last_start[instance]
        # On a ring a rank waits for its neighbour only, which may be passing another's delay on.
        if named and len(named) >= len(candidates):
            latest = start + np.nan_to_num(after_last[op] - usual_transfer[op], nan=np.inf)
            arrivals.update({(rank, instance): _Arrival(min(time, latest), True) for rank, time in named.items()})
        else:
            arrivals[candidates[0] if len(candidates) == 1 else UNNAMED, instance] = _Arrival(
                start + overrun[op], False
            )
            if len(candidates) > 1:
                arrivals.update(
                    {(rank, instance): _Arrival(start, False) for rank in nameable.intersection(candidates)}
                )
    return arrivals


def _waits_by_instance(run: RunData, ops: Ops, instances: Instances) -> dict[int, dict[int, float]]:
    """When the longest wait for each unprofiled rank ended, on the captured rank where that was earliest."""
    waits = run.query(_WAITS_FOR_UNPROFILED, {"ranks": ops.ranks.tolist(), "arrival_ratio": _ARRIVAL_WAIT_RATIO})
    rank, op_index, unprofiled, end_ns = (np.asarray(column) for column in waits.columns)
    keys, wanted = ops.ranks[ops.member] << 32 | ops.op_index, rank << 32 | op_index
    op = np.minimum(np.searchsorted(keys, wanted), len(ops) - 1)
    found = keys[op] == wanted
    op, unprofiled = op[found], unprofiled[found]
    end = (end_ns[found] - ops.origin_ns[ops.member[op]]) + instances.shift[ops.member[op]]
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


def _earlier_ops(ops: Ops, instances: Instances, timeline: Timeline, rank: Ids, op: Ids, arrival: Values) -> Ids:
    """Where each unprofiled rank was last seen to wait: in a blocking op, or in an earlier one of the same group."""
    rows = np.arange(len(op))
    identity = group_ids(rank + 1, np.where(rank == UNNAMED, ops.group[op], 0))
    earlier = np.full(len(op), -1)
    for scope, counts in (
        (identity, ~timeline.is_async[op]),
        (group_ids(identity, ops.group[op]), timeline.is_joined[op]),
    ):
        previous = previous_rows(scope)
        candidate, pending = previous.copy(), rows
        while len(pending):
            found = candidate[pending]
            pending = pending[(found >= 0) & ~(counts[found] & (instances.end[op[found]] <= arrival[pending]))]
            candidate[pending] = candidate[candidate[pending]]
        earlier = np.maximum(earlier, candidate)
    return np.where(earlier >= 0, op[earlier], -1)


def _usual_lead_ups(ops: Ops, instances: Instances, timeline: Timeline, peers: Peers) -> Values:
    """Per op: how long a rank works before it, or for a point-to-point op, how long its partner does, if known."""
    lead_up, issues = np.zeros(len(ops)), timeline.event_type == ISSUE
    lead_up[timeline.op[issues]] = timeline.lead_up(timeline.local)[issues]
    instance, same_op = instances.instance, group_ids(peers.position, peers.iteration)
    partner = np.where(instances.size[instance] == 2, group_sum(instance, lead_up)[instance] - lead_up, np.nan)
    of_partners = group_median(peers.position, partner)[peers.position]
    return np.where(ops.is_p2p, of_partners, group_median(same_op, lead_up)[same_op])
