"""Which ranks, iterations and ops are alike, and so can be compared."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npuscope.model.arrays import Flags, Ids, group_count, group_ids, ordinals
from npuscope.model.collectives.ops import Ops
from npuscope.model.topology.layout import rank_places
from npuscope.store.run_data import RunData
from npuscope.tables.job import RANKS

NO_STAGE = -1


@dataclass(frozen=True, eq=False)
class Peers:
    # Per member: its pipeline stage. The ranks of one stage run the same program.
    stage: Ids
    # Whether `stage` is the job's own numbering.
    stages_are_numbered: bool
    # Per member: its data-parallel replica. The ranks of one replica work on the same samples.
    replica: Ids
    # Per op: its step, or without step markers its repetition of the program.
    iteration: Ids
    # Per op: its type and the kind of group that it runs in.
    kind: Ids
    # Per op: the same number on the same op of each iteration, on each rank of the stage.
    position: Ids

    @property
    def iteration_count(self) -> int:
        return group_count(self.iteration)

    @cached_property
    def tensor_group(self) -> Ids:
        """Per member: a number for the ranks of its stage that work on the same samples."""
        return group_ids(self.stage, self.replica)


def marks_steps(run: RunData) -> bool:
    marks: list[bool] = run.database_tables[RANKS]["marks_steps"].to_pylist()
    return marks.count(True) >= marks.count(False)


def find_peers(run: RunData, ops: Ops, *, has_steps: bool) -> Peers:
    places = [rank_places(run)[rank] for rank in ops.members.ranks.tolist()]
    stages, replicas = [place.pp for place in places], [place.dp for place in places]
    stage = _stages_from_traffic(ops) if None in stages else np.array(stages)
    replica = _replicas_from_traffic(ops) if None in replicas else np.array(replicas)
    roles = [f"{group.role} {len(group.members)}" for group in ops.groups]
    kind = group_ids(ops.op_type, np.unique(roles, return_inverse=True)[1][ops.group])
    iterations = ops.step if has_steps else _repetitions(ops, kind)
    position = group_ids(stage[ops.member], kind, ordinals(group_ids(ops.member, iterations, kind)))
    return Peers(stage, None not in stages, replica, iterations, kind, position)


def group_stages(ops: Ops, peers: Peers) -> Ids:
    """Per group: the one stage that all its members are of, captured or not; else NO_STAGE."""
    stage_of = dict(zip(ops.members.ranks.tolist(), peers.stage.tolist(), strict=True))
    stages = [[stage_of[rank] for rank in group.captured if rank in stage_of] for group in ops.groups]
    p2p = set(np.unique(ops.group[ops.is_p2p]).tolist())
    # Sends can also run in a group that is wider than one pipeline.
    pipelines = [place for place in p2p if len(set(stages[place])) == len(stages[place])]
    pipeline_of = {rank: place for place in pipelines for rank in ops.groups[place].members}
    found = np.full(len(ops.groups), NO_STAGE)
    for place, group in enumerate(ops.groups):
        crossed = [pipeline_of[rank] for rank in group.members if rank in pipeline_of]
        if place not in p2p and len(set(stages[place])) == 1 and len(set(crossed)) == len(crossed):
            found[place] = stages[place][0]
    return found


def _stages_from_traffic(ops: Ops) -> Ids:
    """Point-to-point groups make pipelines. The collectives that stay clear of them hold one stage each."""
    if not ops.is_p2p.any():
        return np.zeros(len(ops.members), np.int64)
    pipeline, collectives = ranks_joined_by(ops, ops.is_p2p), _member_lists(ops, ops.group[~ops.is_p2p])
    return components(len(ops.members), (each for each in collectives if len(set(pipeline[each])) == len(each)))


def _replicas_from_traffic(ops: Ops) -> Ids:
    """A pipeline works on the same samples, and so does a tensor-parallel group."""
    is_tensor_group = np.array([group.role == "tp" for group in ops.groups])
    return ranks_joined_by(ops, ops.is_p2p | is_tensor_group[ops.group])


def ranks_joined_by(ops: Ops, chosen: Flags) -> Ids:
    """Per member: a number that it shares with the members that the groups of the chosen ops connect it to."""
    return components(len(ops.members), _member_lists(ops, ops.group[chosen]))


def _member_lists(ops: Ops, groups: Ids) -> list[Ids]:
    return [
        np.flatnonzero(np.isin(ops.members.ranks, sorted(ops.groups[group].captured)))
        for group in np.unique(groups).tolist()
    ]


def components(count: int, linked: Iterable[Sequence[int] | Ids]) -> Ids:
    """Numbers `count` items so that those which a list in `linked` connects share a number."""
    component = np.arange(count)
    for items in linked:
        joined = np.unique(component[items])
        if len(joined) > 1:
            component[np.isin(component, joined)] = joined[0]
    return np.unique(component, return_inverse=True)[1]


def _repetitions(ops: Ops, kind: Ids) -> Ids:
    """Cuts each rank's ops after the rarest op that every rank repeats equally often, the last if there are several."""
    # Sizes can change with each iteration, so they tell ops apart only where kinds do not.
    has_one_kind = len(np.unique(kind[~ops.is_p2p])) < 2
    signature = group_ids(kind, np.fmax(ops.size, 0).astype(np.int64)) if has_one_kind else kind
    on_member = group_ids(signature, ops.member)
    count = np.bincount(on_member)[on_member]
    is_regular = (count > 1) & ~ops.is_p2p & (np.bincount(signature)[signature] == count * len(ops.members))
    if not is_regular.any():
        return np.zeros(len(ops), np.int64)
    rarest = np.flatnonzero(is_regular & (count == count[is_regular].min()))
    closes = signature == signature[rarest[-1]]
    closed = np.cumsum(closes) - closes
    return np.asarray(np.minimum(closed - closed[ops.first[ops.member]], count[rarest[-1]] - 1))
