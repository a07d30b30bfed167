"""Finds the ops that are one collective instance on different ranks.

Members run a group's collectives in the same order. Names cannot stand in for that order, as the profiler numbers
the ops from the start of each rank's own capture.
"""

import numpy as np

from npuscope.model.arrays import Flags, Ids, group_argmax, group_ids, group_mean, group_median, ordinals, rows_by_group
from npuscope.model.collectives.ops import Ops
from npuscope.model.collectives.p2p import match_p2p_in_order
from npuscope.model.collectives.sequences import Pairs, pair_by_key, pair_by_shift, pair_by_time

# Intervals between ends that differ by less than this are those of the same ops.
_GOOD_FIT_NS = 20_000
# Another pairing replaces the one by step and order only if it fits this many times better.
_BETTER_FACTOR = 3
# A pairing holds throughout if its misfit is below this share of the intervals themselves.
_SOUND_RATIO = 0.1


def match_in_order(ops: Ops) -> Ids:
    """Each op's instance. An op whose partners were not found has one to itself."""
    leader_stream = _leader_streams(ops)
    place = group_ids(ops.group, ops.step, ops.op_type, ordinals(group_ids(ops.stream, ops.step, ops.op_type)))
    leads = (ops.stream == leader_stream) & ~ops.is_p2p
    # Per op: the op that stands for its instance, which is the leader's where the leader has one.
    partner = group_argmax(place, 1.0 * leads)[place]
    is_uneven, is_shifted = _uneven_streams(ops, leads), _maybe_shifted_streams(ops, partner)
    if len(doubtful := np.flatnonzero(is_uneven | is_shifted)):
        rows_of = rows_by_group(np.where(ops.is_p2p, -1, ops.stream), len(is_uneven))
        name = group_ids(ops.step, ops.name + 1)
        for stream in doubtful.tolist():
            follower = rows_of[stream]
            leader = rows_of[leader_stream[follower[0]]]
            if is_uneven[stream]:
                pairs = _pair_uneven(ops, leader, follower, place, name)
            else:
                pairs = _best_pairs(ops, pair_by_key(leader, follower, place), [pair_by_shift(ops, leader, follower)])
            partner[follower] = follower
            partner[pairs.follower] = pairs.leader
    return group_ids(np.where(ops.is_p2p, len(ops) + match_p2p_in_order(ops), partner))


def _leader_streams(ops: Ops) -> Ids:
    """Per op: the stream of its group with the most collectives, which the group's other streams are lined up with."""
    count = np.bincount(ops.stream, ~ops.is_p2p)[ops.stream]
    return ops.stream[group_argmax(ops.group, count - ops.member / len(ops.members))][ops.group]


def _uneven_streams(ops: Ops, leads: Flags) -> Flags:
    """Per stream: whether it has more or fewer collectives of some type than its leader, in a step that both have."""
    block, of_step = group_ids(ops.group, ops.step, ops.op_type), group_ids(ops.group, ops.step)
    own = group_ids(block, ops.member)
    leader_count = np.bincount(block, leads)[block]
    differs = (np.bincount(own)[own] != leader_count) & (np.bincount(of_step, leads)[of_step] > 0)
    return np.bincount(ops.stream, differs & ~ops.is_p2p) > 0


def _maybe_shifted_streams(ops: Ops, partner: Ids) -> Flags:
    """Per stream: whether its ops end unlike their partners, and further from them by the clock than ops are apart."""
    origin_ns = ops.members.origin_ns[ops.member]
    difference = np.where(ops.is_p2p, np.nan, ops.end[partner] - ops.end + (origin_ns[partner] - origin_ns))
    offset = group_median(ops.stream, difference)
    scatter = group_mean(ops.stream, np.abs(difference - offset[ops.stream]))
    interval = group_mean(ops.stream, ops.members.finish[ops.member]) / np.bincount(ops.stream)
    return np.asarray((scatter > _GOOD_FIT_NS) & (np.abs(offset) > interval / 2))


def _pair_uneven(ops: Ops, leader: Ids, follower: Ids, place: Ids, name: Ids) -> Pairs:
    """One capture began later or ended sooner, or it lost ops in between. Then only time can pair the rest."""
    in_order = pair_by_key(leader, follower, place)
    others = [pair_by_key(leader, follower, name), pair_by_shift(ops, leader, follower)]
    best = _best_pairs(ops, in_order, others)
    intervals = np.diff(ops.end[leader], prepend=ops.start[leader[0]])
    if best.misfit(ops) < max(_GOOD_FIT_NS, _SOUND_RATIO * np.sqrt(np.square(intervals).mean())):
        return best
    differences = np.concatenate([pairs.end_differences(ops) for pairs in (in_order, *others)])
    offsets = np.quantile(differences, [0.1, 0.3, 0.5, 0.7, 0.9], method="nearest") if len(differences) else [0.0]
    by_time = [pair_by_time(ops, leader, follower, offset) for offset in offsets]
    most = max(len(pairs.leader) for pairs in by_time)
    return _best_pairs(ops, best, [pairs for pairs in by_time if len(pairs.leader) == most])


def _best_pairs(ops: Ops, usual: Pairs, others: list[Pairs]) -> Pairs:
    other = min(others, key=lambda pairs: pairs.misfit(ops))
    return other if _BETTER_FACTOR * other.misfit(ops) < usual.misfit(ops) else usual
