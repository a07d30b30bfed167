"""How much of an unprofiled rank's lateness is its own.

Say rank 5 was not captured. It left an all-reduce at 100 ms, and reached the next one at 190 ms. Its profiled peers
worked for 30 ms in between, so it was due at 130 ms. The last of them arrived at 135 ms, so its own delay is 55 ms.
"""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_ids, group_median, group_sum, previous_rows
from npuscope.model.collectives.instances import Instances
from npuscope.model.collectives.ops import Ops
from npuscope.model.timeline.events import ISSUE, Timeline
from npuscope.model.timeline.overlap import Overlap
from npuscope.model.topology.peers import NO_STAGE, Peers, group_stages
from npuscope.model.unprofiled.arrivals import UNNAMED, Arrivals, find_arrivals, may_lack_members
from npuscope.store.run_data import RunData
from npuscope.v1.run_pb2 import Coverage

# A wait this short is for a peer that was already there.
_HANDSHAKE_NS = 100_000
# A rank that follows the last profiled one within this share of its time since it was seen was passing that wait on.
_RELAY_RATIO = 0.025


@dataclass(frozen=True, eq=False)
class UnprofiledRanks:
    """One row for each unprofiled rank at each instance. Times are on the common clock."""

    # These four are those of `Arrivals`.
    rank: Ids
    instance: Ids
    op: Ids
    is_seen: Flags
    # NO_STAGE unless it shares a group with profiled ranks of its stage.
    stage: Ids
    # A profiled op of the instance that it came from, or -1, and when it left that, or 0.
    earlier_op: Ids
    left: Values
    # When it arrived, if that was after every profiled member. Otherwise it is unknown, and this is `left`.
    arrival: Values
    # When it would have arrived if it were as quick as its peers.
    due: Values
    # How much later it came than that, and than every profiled member.
    own_delay: Values


def find_unprofiled(
    run: RunData, ops: Ops, instances: Instances, overlap: Overlap, timeline: Timeline, peers: Peers
) -> UnprofiledRanks:
    is_partial = may_lack_members(ops, instances)
    if not is_partial.any() or _has_every_rank(run, ops):
        ids, times = np.zeros(0, np.int64), np.zeros(0)
        return UnprofiledRanks(ids, ids, ids, np.zeros(0, bool), ids, ids, times, times, times, times)
    rows = find_arrivals(run, ops, instances, peers, is_partial)
    last_profiled = instances.last_start[rows.instance]

    earlier_op = _earlier_ops(ops, instances, overlap, rows.rank, rows.op, np.maximum(rows.time, last_profiled))
    left = np.where(earlier_op >= 0, instances.end[earlier_op], 0)
    came_last = rows.time - last_profiled > np.maximum(_HANDSHAKE_NS, _RELAY_RATIO * (rows.time - left))
    arrival = np.where(came_last, rows.time, left)

    stage = _stages(ops, peers, rows.rank, rows.op)
    on_time = left + np.nan_to_num(_usual_lead_ups(ops, instances, timeline, peers)[rows.op])
    due = np.where(
        ops.is_p2p[rows.op],
        np.fmax(on_time, rows.time - _unusual_waits(ops, peers, is_partial)[rows.op]),
        np.where(_meets_own_stage(ops, instances, peers, rows, stage), on_time, arrival),
    )
    due = np.clip(due, left, np.maximum(arrival, left))
    own_delay = np.maximum(arrival - np.maximum(due, last_profiled), 0)
    return UnprofiledRanks(
        rows.rank, rows.instance, rows.op, rows.is_seen, stage, earlier_op, left, arrival, due, own_delay
    )


def _unusual_waits(ops: Ops, peers: Peers, is_partial: Flags) -> Values:
    """Per op. Waiting for a pipeline's neighbour is normal, so only what like ops do not wait counts."""
    usual_duration = group_median(peers.position, np.where(is_partial, np.nan, ops.duration))[peers.position]
    return np.nan_to_num(ops.duration - usual_duration)


def _meets_own_stage(ops: Ops, instances: Instances, peers: Peers, rows: Arrivals, stage: Ids) -> Flags:
    """Per row. Stages reach a collective at different times, so only a rank of its own stage shows when it was due."""
    profiled = peers.stage[ops.member] * instances.count + instances.instance
    return np.isin(stage * instances.count + rows.instance, profiled)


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
    return run.coverage.size_source == Coverage.SIZE_SOURCE_STATED and len(ops.members) == run.coverage.world_size


def _earlier_ops(ops: Ops, instances: Instances, overlap: Overlap, rank: Ids, op: Ids, arrival: Values) -> Ids:
    """Where each unprofiled rank was last seen to wait: in a blocking op, or in an earlier one of the same group."""
    rows = np.arange(len(op))
    identity = group_ids(rank + 1, np.where(rank == UNNAMED, ops.group[op], 0))
    earlier = np.full(len(op), -1)
    for scope, counts in (
        (identity, ~overlap.is_async[op]),
        (group_ids(identity, ops.group[op]), overlap.is_joined[op]),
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
