"""Finds the group of each kernel that is fused with a collective, which no capture records."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npuscope.groups import Group
from npuscope.model.arrays import Ids, rows_by_group
from npuscope.model.collectives.ops import NO_GROUP, Ops
from npuscope.model.collectives.sequences import pair_by_shift
from npuscope.store.run_data import RunData

EXPERT_TYPES = ("moeDispatch", "moeCombine", "fusedMoe", "matmulAlltoall")
# These compute as well, so a slow device stretches them.
COMPUTING_TYPES = ("fusedMoe", "matmulAlltoall", "matmulAllReduce", "allGatherMatmul", "matmulReduceScatter")

# What the frameworks call the groups that these kernels run in, the most telling first.
_EXPERT_ROLES = ("mc2", "ep", "exp", "expert_model_parallel_group")
_TENSOR_ROLES = ("tp",)
# A rank is tried against this many of the latest groups, which covers members that are that many ranks apart.
_TRIED_GROUPS = 8
# Time stamps may contradict each other in this share of the ops.
_STRAY_RATIO = 0.02


def assign_fused_groups(run: RunData, ops: Ops) -> Ops:
    """By the role of a declared group, or else by which ranks' kernels ran together."""
    if not (is_fused := ops.group == NO_GROUP).any():
        return ops
    group, groups, is_expert = ops.group.copy(), list(ops.groups), ops.has_type(*EXPERT_TYPES)
    for roles, in_family in ((_EXPERT_ROLES, is_fused & is_expert), (_TENSOR_ROLES, is_fused & ~is_expert)):
        rows = rows_by_group(np.where(in_family, ops.member, -1), len(ops.members))
        rows_of = {rank: each for rank, each in zip(ops.members.ranks.tolist(), rows, strict=True) if len(each)}
        for found in _declared_groups(run, roles, rows_of) or _groups_by_timing(run, ops, rows_of):
            for rank in found.captured:
                group[rows_of[rank]] = len(groups)
            groups.append(replace(found, key=f"fused {len(groups)}"))
    return replace(ops, group=group, groups=groups)


def _declared_groups(run: RunData, roles: Sequence[str], rows_of: dict[int, Ids]) -> list[Group]:
    """The groups of the first role that has a place for each of these ranks."""
    for role in roles:
        of_role = [group for group in run.groups.values() if group.role == role and len(group.order) > 1]
        group_of = {rank: group for group in of_role for rank in group.captured if rank in rows_of}
        if len(group_of) == len(rows_of):
            groups = {group.key: group for group in group_of.values()}.values()
            return [replace(group, captured=group.captured.intersection(rows_of)) for group in groups]
    return []


def _groups_by_timing(run: RunData, ops: Ops, rows_of: dict[int, Ids]) -> list[Group]:
    found: list[list[int]] = []
    for rank, rows in rows_of.items():
        latest = reversed(found[-_TRIED_GROUPS:])
        if together := next((ranks for ranks in latest if _ran_together(ops, rows_of[ranks[0]], rows)), None):
            together.append(rank)
        else:
            found.append([rank])
    is_whole = not run.coverage.missing_ranks
    return [Group("", None, tuple(ranks) if is_whole else (), frozenset(ranks), declared=False) for ranks in found]


def _ran_together(ops: Ops, leader: Ids, follower: Ids) -> bool:
    is_alike = np.array_equal(ops.op_type[leader], ops.op_type[follower])
    return (is_alike and _overlap(ops, leader, follower)) or _overlap(ops, *pair_by_shift(ops, leader, follower))


def _overlap(ops: Ops, leader: Ids, follower: Ids) -> bool:
    """Whether some offset between the clocks has neither rank leave an op before the other has entered it."""
    if not len(leader):
        return False
    time, difference = ops.end[leader], ops.end[leader] - ops.end[follower]
    drift = np.polyfit(time - time[0], difference, 1)[0] * time if np.ptp(time) else 0
    least = np.quantile(ops.start[leader] - ops.end[follower] - drift, 1 - _STRAY_RATIO)
    return bool(least <= np.quantile(ops.end[leader] - ops.start[follower] - drift, _STRAY_RATIO))
