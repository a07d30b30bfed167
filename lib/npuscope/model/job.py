"""All that the diagnosis knows of a job."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npuscope.model.arrays import Ids, Values, group_max, group_mean, group_median, group_sum
from npuscope.model.barriers import Barriers, find_barriers
from npuscope.model.collectives.instances import Instances, find_instances
from npuscope.model.collectives.ops import Ops, load_ops
from npuscope.model.timeline import FINISH, Timeline, build_timeline
from npuscope.model.topology.peers import Peers, find_peers
from npuscope.model.unprofiled import UnprofiledRanks, find_unprofiled
from npuscope.store.run_data import RunData

_MOST_UNPAIRED_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class Job:
    run: RunData
    steps: Sequence[int]
    ops: Ops
    peers: Peers
    instances: Instances
    timeline: Timeline
    barriers: Barriers
    unprofiled: UnprofiledRanks

    @cached_property
    def duration(self) -> float:
        """From the first rank's beginning to the last one's finish."""
        return float((self.ops.finish + self.instances.shift).max())

    @cached_property
    def all_arrived(self) -> Values:
        """Per instance."""
        unprofiled = group_max(self.unprofiled.instance, self.unprofiled.arrival, self.instances.count)
        return np.maximum(self.instances.last_start, unprofiled)

    @cached_property
    def wait(self) -> Values:
        """Per op: the part of it before the last member arrived."""
        waited = np.clip(self.all_arrived[self.instances.instance] - self.instances.start, 0, self.ops.duration)
        return np.where(self.instances.leaves_early, 0, waited)

    @cached_property
    def transfer(self) -> Values:
        """Per op: the rest of it."""
        return self.ops.duration - self.wait

    @cached_property
    def unpaired_ratio(self) -> float:
        """The share of the point-to-point ops whose partner was not found."""
        unpaired = self.instances.size[self.instances.instance[self.ops.is_p2p]] == 1
        return float(unpaired.mean()) if len(unpaired) else 0

    @property
    def has_broken_pipelines(self) -> bool:
        """Whether the replay may be unable to pass a gain from stage to stage."""
        return self.unpaired_ratio > _MOST_UNPAIRED_RATIO

    @cached_property
    def cell(self) -> Ids:
        """Per event: its place in a flattened grid of members by iterations."""
        return self.timeline.member * self.peers.iteration_count + self.peers.iteration[self.timeline.op]

    def per_iteration(self, segments: Values) -> Values:
        """Sums a value per event into a grid of members by iterations. Time after a rank's last op is left out."""
        shape = len(self.ops.ranks), self.peers.iteration_count
        starts = self._cell_starts
        sums = np.add.reduceat(segments, starts)
        counts = self.timeline.event_type[starts] != FINISH
        return group_sum(self.cell[starts[counts]], sums[counts], shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _cell_starts(self) -> Ids:
        """The events that begin a run of one cell, and each finish."""
        return np.flatnonzero((np.diff(self.cell, prepend=-1) != 0) | (self.timeline.event_type == FINISH))

    def stage_norm(self, grid: Values) -> Values:
        """For each cell of a grid, the median of its stage in its iteration."""
        return group_median(self._stage_iteration.ravel(), grid.ravel())[self._stage_iteration]

    def stage_mean(self, grid: Values) -> Values:
        return group_mean(self._stage_iteration.ravel(), grid.ravel())[self._stage_iteration]

    @cached_property
    def _stage_iteration(self) -> Ids:
        return self.peers.stage[:, None] * self.peers.iteration_count + np.arange(self.peers.iteration_count)

    def share_out(self, segments: Values, shares: Values) -> Values:
        """Per event: the share of each segment that a grid gives for its cell."""
        return np.where(self.timeline.event_type == FINISH, 0, segments * np.nan_to_num(shares).ravel()[self.cell])

    def per_step(self, total: float) -> int:
        return round(total / len(self.steps))


def model_job(run: RunData, steps: Sequence[int]) -> Job | None:
    """None without communication ops."""
    if not (ops := load_ops(run, steps)):
        return None
    peers, instances = find_peers(run, ops), find_instances(ops)
    timeline, barriers = find_barriers(build_timeline(ops, peers), instances, peers)
    return Job(
        run, steps, ops, peers, instances, timeline, barriers, find_unprofiled(run, ops, instances, timeline, peers)
    )
