"""Cuts the ops down to the window that all ranks captured, where step numbers cannot."""

import numpy as np

from npuscope.model.arrays import Flags, Ids, group_argmax, group_ids, group_max, group_mean, group_min, group_sum
from npuscope.model.collectives.instances import Instances
from npuscope.model.collectives.ops import Ops


def steps_agree(ops: Ops, instance: Ids) -> bool:
    """Whether the ranks give a step the same number. A profiler that counts from its own start does not."""
    leader = group_argmax(instance, -ops.member.astype(np.float64))[instance]
    is_follower = (leader != np.arange(len(ops))) & ~ops.is_p2p
    differs = np.where(is_follower, ops.step != ops.step[leader], np.nan)
    return not (group_mean(ops.stream, differs) > 0.5).any()


def in_common_window(ops: Ops, instances: Instances) -> Flags:
    """Per op: whether it lies after every rank's capture began, and before any one's ended."""
    instance, reference = instances.instance, instances.clocks.reference[ops.member]
    end = group_max(instance, instances.end)[instance]
    is_whole = has_all_members(ops, instance)
    # An instance that lacks a member shows a window's edge if it comes before, or after, all whole ones of its group.
    whole_end = np.where(is_whole & ~ops.is_p2p, end, np.nan)
    first_whole = group_min(ops.group, np.nan_to_num(whole_end, nan=np.inf))[ops.group]
    last_whole = group_max(ops.group, np.nan_to_num(whole_end, nan=-np.inf))[ops.group]
    is_edge = ~is_whole & np.isfinite(first_whole)
    opens = group_max(reference, np.where(is_edge & (end < first_whole), end, -np.inf))
    closes = group_min(reference, np.where(is_edge & (end > last_whole), end, np.inf))
    # Between two instances of a rare group, a rank's own first and last ops show the edge more closely.
    first_end, last_end = group_min(ops.member, end)[ops.member], group_max(ops.member, end)[ops.member]
    opens = np.where(np.isfinite(opens), np.maximum(opens, group_max(reference, first_end) - 1), opens)
    closes = np.where(np.isfinite(closes), np.minimum(closes, group_min(reference, last_end) + 1), closes)
    inside = (end > opens[reference]) & (end < closes[reference])
    return inside if group_sum(ops.member, inside).all() else np.ones(len(ops), bool)


def has_all_members(ops: Ops, instance: Ids) -> Flags:
    """Per op: whether its instance has each rank that ran a collective in its group. True for sends and receives."""
    collectives = np.flatnonzero(~ops.is_p2p)
    one_per_stream = collectives[group_argmax(group_ids(ops.stream[collectives]), ops.start[collectives])]
    rank_count = np.bincount(ops.group[one_per_stream], minlength=len(ops.groups))
    return np.asarray(ops.is_p2p | (np.bincount(instance)[instance] >= rank_count[ops.group]))
