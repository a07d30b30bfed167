"""Aligns the ranks' clocks. The members of a short collective leave it together, so its ends differ by the clocks."""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import (
    Flags,
    Ids,
    Values,
    group_argmax,
    group_ids,
    group_max,
    group_mean,
    group_median,
    group_min,
    ratio,
)
from npuscope.model.collectives.fused import assign_fused_groups
from npuscope.model.collectives.matching import match_in_order
from npuscope.model.collectives.ops import Ops, load_ops
from npuscope.store.run_data import RunData

# A root or sender can leave these before the others have arrived.
ONE_SIDED_TYPES = ("broadcast", "reduce", "scatter", "gather", "send", "receive", "recv")
# Members leave an op this far apart, plus this share of its transfer time: the ends of a slow link leave last.
_END_ERROR_NS = 20_000
_END_ERROR_RATIO = 0.1
_ONE_SIDED_PENALTY = 100
# Ends that typically differ by more than this, and by more than the ops last, are not of the same ops.
_MISMATCH_NS = 2_000_000
# Drift is measured between ops that are this share of the capture apart. No clock drifts by more than the limit.
_DRIFT_SPAN_RATIO = 0.2
_MOST_DRIFT = 500e-6


@dataclass(frozen=True, eq=False)
class Clocks:
    """One value per member. Its time `t` is `t + shift + drift * t` on its reference's clock."""

    shift: Values
    drift: Values
    # The lowest member that shared ops connect it to.
    reference: Ids
    # Whether its ops are in line with other ranks' but cannot be the same ones.
    is_mismatched: Flags

    def aligned(self, member: Ids, time: Values) -> Values:
        return time + self.shift[member] + self.drift[member] * time


@dataclass(frozen=True, eq=False)
class _Comparisons:
    """One value per pair of members that share ops: how the follower's clock maps to the leader's."""

    leader: Ids
    follower: Ids
    shift: Values
    drift: Values
    doubt: Values
    fits: Flags
    is_one_sided: Flags


def clock_offsets(run: RunData) -> dict[int, int]:
    """How far each rank's clock runs ahead of its reference's."""
    return {rank: offset_ns for rank, (offset_ns, _) in run.derived(offsets_and_references).items()}


def offsets_and_references(run: RunData) -> dict[int, tuple[int, int]]:
    """By rank: its offset in the middle of its capture, and its reference rank."""
    found = {rank: (0, rank) for rank in run.ranks}
    if ops := load_ops(run, run.steps):
        ops = assign_fused_groups(run, ops)
        clocks, members = align_clocks(ops, match_in_order(ops)), ops.members
        shift = (clocks.shift + clocks.drift * members.finish / 2).round().astype(np.int64)
        offsets = members.origin_ns - members.origin_ns[clocks.reference] - shift
        pairs = zip(offsets.tolist(), members.ranks[clocks.reference].tolist(), strict=True)
        found.update(zip(members.ranks.tolist(), pairs, strict=True))
    return found


def align_clocks(ops: Ops, instance: Ids) -> Clocks:
    """Joins the ranks by a tree of the pairs whose differences of ends agree best."""
    pairs = _compare_clocks(ops, instance)
    shift, drift, reference = _spanning_tree(len(ops.members), pairs)
    is_mismatched = np.zeros(len(ops.members), bool)
    is_apart = reference[pairs.leader] != reference[pairs.follower]
    is_mismatched[pairs.follower[~pairs.fits & ~pairs.is_one_sided & is_apart]] = True
    return Clocks(shift, drift, reference, is_mismatched)


def _compare_clocks(ops: Ops, instance: Ids) -> _Comparisons:
    """Compares each op's end with that of its instance's lowest member. Until the result, arrays are per such op."""
    leader = group_argmax(instance, -ops.member.astype(np.float64))[instance]
    follower = np.flatnonzero(leader != np.arange(len(ops)))
    leader, is_one_sided = leader[follower], ops.has_type(*ONE_SIDED_TYPES)[follower]
    pair = group_ids(ops.member[leader], ops.member[follower], is_one_sided)
    time, difference = ops.end[follower], ops.end[leader] - ops.end[follower]
    sample = group_argmax(pair, difference)
    overall_scatter = group_median(pair, np.abs(difference - group_median(pair, difference)[pair]))

    error = _END_ERROR_NS + _END_ERROR_RATIO * group_min(instance, ops.duration)[instance[follower]]
    least_error = group_min(pair, error)
    is_short = (error <= 2 * least_error[pair]) | is_one_sided
    pair_of_short, time, difference = pair[is_short], time[is_short], difference[is_short]
    drift = _drift(pair_of_short, time, difference, ops.members.finish[ops.member[follower[sample]]])
    difference = difference - drift[pair_of_short] * time
    shift = group_median(pair_of_short, difference)
    scatter = group_median(pair_of_short, np.abs(difference - shift[pair_of_short]))
    doubt = (scatter + _END_ERROR_NS) / np.sqrt(np.bincount(pair_of_short)) + least_error - _END_ERROR_NS
    return _Comparisons(
        leader=ops.member[leader[sample]],
        follower=ops.member[follower[sample]],
        shift=shift,
        drift=drift,
        doubt=doubt * np.where(is_one_sided[sample], _ONE_SIDED_PENALTY, 1),
        fits=overall_scatter < np.maximum(_MISMATCH_NS, group_mean(pair, ops.duration[follower])),
        is_one_sided=is_one_sided[sample],
    )


def _drift(pair: Ids, time: Values, difference: Values, capture_length: Values) -> Values:
    """Per pair: how the difference changes from the earlier half of its ops to the later half."""
    is_late = time > ((group_min(pair, time) + group_max(pair, time)) / 2)[pair]

    def change(values: Values) -> Values:
        late, early = (group_median(pair, np.where(half, values, np.nan)) for half in (is_late, ~is_late))
        return late - early

    span = change(time)
    drift = ratio(change(difference), span)
    return np.where((span > _DRIFT_SPAN_RATIO * capture_length) & (np.abs(drift) < _MOST_DRIFT), drift, 0)


def _spanning_tree(count: int, pairs: _Comparisons) -> tuple[Values, Values, Ids]:
    """Per member: its shift, drift and reference, from the least doubtful pairs that reach it."""
    neighbours = defaultdict(list)
    columns = (pairs.leader, pairs.follower, pairs.shift, pairs.drift, pairs.doubt)
    for leader, follower, by, rate, doubt in zip(*(each[pairs.fits].tolist() for each in columns), strict=True):
        neighbours[leader].append((doubt, follower, by, rate))
        neighbours[follower].append((doubt, leader, -by / (1 + rate), -rate / (1 + rate)))
    shift, drift, reference = np.zeros(count), np.zeros(count), np.full(count, -1)
    for root in range(count):
        frontier = [(0.0, root, 0.0, 0.0)]
        while frontier:
            _, member, own_shift, own_drift = heapq.heappop(frontier)
            if reference[member] < 0:
                shift[member], drift[member], reference[member] = own_shift, own_drift, root
                for doubt, other, by, rate in neighbours[member]:
                    heapq.heappush(frontier, (doubt, other, own_shift + by * (1 + own_drift), own_drift + rate))
    return shift, drift, reference
