"""Aligns the ranks' clocks. The members of a collective leave it together, so its ends differ by the clocks alone."""

import heapq
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_argmax, group_ids, group_median
from npuscope.model.collectives.matching import match_by_identity
from npuscope.model.collectives.ops import Ops, load_ops
from npuscope.store.run_data import RunData

# A root or sender can leave these before the others have arrived.
_ONE_SIDED_TYPES = ("broadcast", "reduce", "scatter", "gather", "send", "receive", "recv")
# What is taken as the scatter of ends that a single op cannot show.
_LEAST_SCATTER_NS = 50_000
_ONE_SIDED_PENALTY = 100
# Ends that typically differ by more than this, and by more than the ops last, are not of the same ops.
_MISMATCH_NS = 2_000_000


@dataclass(frozen=True, eq=False)
class Clocks:
    """One value per member."""

    # Add this to a member's times to get its reference's.
    shift: Values
    # The lowest member that shared ops connect it to.
    reference: Ids
    # Whether its ops share names with other ranks' but cannot be the same ones.
    is_mismatched: Flags


def clock_offsets(run: RunData) -> dict[int, int]:
    """How far each rank's clock runs ahead of its reference's."""
    return {rank: offset_ns for rank, (offset_ns, _) in run.derived(offsets_and_references).items()}


def offsets_and_references(run: RunData) -> dict[int, tuple[int, int]]:
    found = {rank: (0, rank) for rank in run.ranks}
    if ops := load_ops(run, run.steps):
        clocks = align_clocks(ops, match_by_identity(ops))
        offsets = ops.origin_ns - ops.origin_ns[clocks.reference] - clocks.shift.round().astype(np.int64)
        pairs = zip(offsets.tolist(), ops.ranks[clocks.reference].tolist(), strict=True)
        found.update(zip(ops.ranks.tolist(), pairs, strict=True))
    return found


def align_clocks(ops: Ops, instance: Ids) -> Clocks:
    """Joins the ranks by a tree of the pairs whose differences of ends agree best."""
    leader = group_argmax(instance, -ops.member.astype(np.float64))[instance]
    follower = np.flatnonzero(leader != np.arange(len(ops)))
    leader = leader[follower]
    is_one_sided = ops.has_type(*_ONE_SIDED_TYPES)[follower]
    pair = group_ids(ops.member[leader], ops.member[follower], is_one_sided)
    difference = ops.end[leader] - ops.end[follower]
    median = group_median(pair, difference)
    scatter = group_median(pair, np.abs(difference - median[pair]))
    sample = group_argmax(pair, difference)
    count = np.bincount(pair)
    doubt = (scatter + _LEAST_SCATTER_NS) / np.sqrt(count) * np.where(is_one_sided[sample], _ONE_SIDED_PENALTY, 1)
    mean_duration = np.bincount(pair, ops.duration[follower]) / count
    fits = scatter < np.maximum(_MISMATCH_NS, mean_duration)
    leaders, followers = ops.member[leader[sample]], ops.member[follower[sample]]
    shift, reference = _spread(len(ops.ranks), leaders[fits], followers[fits], median[fits], doubt[fits])
    is_mismatched = np.zeros(len(ops.ranks), bool)
    is_mismatched[followers[~fits & ~is_one_sided[sample] & (reference[leaders] != reference[followers])]] = True
    return Clocks(shift, reference, is_mismatched)


def _spread(count: int, leaders: Ids, followers: Ids, differences: Values, doubts: Values) -> tuple[Values, Ids]:
    neighbours = defaultdict(list)
    for leader, follower, difference, doubt in zip(
        leaders.tolist(), followers.tolist(), differences.tolist(), doubts.tolist(), strict=True
    ):
        neighbours[leader].append((doubt, follower, difference))
        neighbours[follower].append((doubt, leader, -difference))
    shift, reference = np.zeros(count), np.full(count, -1)
    for root in range(count):
        frontier = [(0.0, root, 0.0)]
        while frontier:
            _, member, member_shift = heapq.heappop(frontier)
            if reference[member] < 0:
                shift[member], reference[member] = member_shift, root
                for doubt, other, difference in neighbours[member]:
                    heapq.heappush(frontier, (doubt, other, member_shift + difference))
    return shift, reference
