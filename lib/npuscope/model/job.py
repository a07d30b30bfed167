"""The whole model of a job, and how it is built."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_max, group_mean, group_median, group_sum
from npuscope.model.collectives.fused import assign_fused_groups
from npuscope.model.collectives.instances import Instances, find_instances
from npuscope.model.collectives.ops import Members, Ops, load_ops
from npuscope.model.collectives.window import in_common_window, steps_agree
from npuscope.model.steps.selection import shared_steps
from npuscope.model.timeline.barriers import Barriers, find_barriers
from npuscope.model.timeline.events import FINISH, Timeline, build_timeline
from npuscope.model.timeline.launches import Launches, find_launches
from npuscope.model.timeline.overlap import Overlap, find_overlap
from npuscope.model.topology.peers import Peers, find_peers, marks_steps
from npuscope.model.unprofiled.lateness import UnprofiledRanks, find_unprofiled
from npuscope.store.run_data import RunData

_MOST_UNPAIRED_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class Job:
    run: RunData
    steps: Sequence[int]
    # Whether the captures mark steps, and number them alike.
    has_steps: bool
    # The share of the captured ops that lie in the window which all ranks captured, and so are in `ops`.
    window_ratio: float
    ops: Ops
    peers: Peers
    instances: Instances
    overlap: Overlap
    timeline: Timeline
    barriers: Barriers
    launches: Launches
    unprofiled: UnprofiledRanks

    @property
    def members(self) -> Members:
        return self.ops.members

    @cached_property
    def step_count(self) -> float:
        """A capture without step markers counts as one step."""
        return len(self.steps) * self.window_ratio if marks_steps(self.run) else 1

    @cached_property
    def duration(self) -> float:
        """From the first rank's beginning to the last one's finish."""
        return float(self.instances.clocks.aligned(np.arange(len(self.members)), self.members.finish).max())

    @cached_property
    def all_arrived(self) -> Values:
        """Per instance: when its last member arrived, profiled or not."""
        unprofiled = group_max(self.unprofiled.instance, self.unprofiled.arrival, self.instances.count)
        return np.maximum(self.instances.last_start, unprofiled)

    @cached_property
    def wait(self) -> Values:
        """Per op: the part of it before the last member arrived."""
        waited = np.clip(self.all_arrived[self.instances.instance] - self.instances.start, 0, self.ops.duration)
        return np.where(self.instances.leaves_early, 0, waited)

    @cached_property
    def transfer(self) -> Values:
        """Per op: the part of it after the last member arrived."""
        return self.ops.duration - self.wait

    @property
    def compares_ranks(self) -> bool:
        """Whether some instance shows the arrival of two ranks."""
        return bool(self.instances.size.max() > 1 or self.unprofiled.own_delay.any())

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
        shape = len(self.ops.members), self.peers.iteration_count
        starts = self._cell_starts
        sums = np.add.reduceat(segments, starts)
        counts = self.timeline.event_type[starts] != FINISH
        return group_sum(self.cell[starts[counts]], sums[counts], shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _cell_starts(self) -> Ids:
        """The events that begin a run of one cell, and each finish."""
        return np.flatnonzero((np.diff(self.cell, prepend=-1) != 0) | (self.timeline.event_type == FINISH))

    @cached_property
    def is_comparable(self) -> Flags:
        """A grid: whether the member has ops in the iteration, and the window's edge cuts it as it cuts its peers'."""
        shape = len(self.members), self.peers.iteration_count
        cells = np.ravel_multi_index((self.ops.member, self.peers.iteration), shape)
        op_count = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float64)
        return np.asarray((op_count > 0) & ((self.window_ratio == 1) | (op_count == self.stage_norm(op_count))))

    def norm(self, grid: Values, pool: Ids) -> Values:
        """For each cell of a grid, the median in its column of the members that share its member's `pool`."""
        pooled = _pooled_cells(grid, pool)
        return group_median(pooled.ravel(), grid.ravel())[pooled]

    def mean(self, grid: Values, pool: Ids) -> Values:
        pooled = _pooled_cells(grid, pool)
        return group_mean(pooled.ravel(), grid.ravel())[pooled]

    def stage_norm(self, grid: Values) -> Values:
        return self.norm(grid, self.peers.stage)

    def stage_mean(self, grid: Values) -> Values:
        return self.mean(grid, self.peers.stage)

    def share_out(self, segments: Values, shares: Values) -> Values:
        """Per event: the share of each segment that a grid gives for its cell."""
        return np.where(self.timeline.event_type == FINISH, 0, segments * np.nan_to_num(shares).ravel()[self.cell])

    def per_step(self, total: float) -> int:
        return round(total / self.step_count)


def _pooled_cells(grid: Values, pool: Ids) -> Ids:
    return np.asarray(pool[:, None] * grid.shape[1] + np.arange(grid.shape[1]))


def job_of(run: RunData) -> Job | None:
    """The model of the steps that the ranks share, built once for a revision. None without communication ops."""
    return run.derived(_model_job)


def _model_job(run: RunData) -> Job | None:
    steps = shared_steps(run)
    if not (captured := load_ops(run, steps)):
        return None
    ops = captured = assign_fused_groups(run, captured)
    instances = find_instances(ops)
    has_steps = marks_steps(run) and steps_agree(ops, instances.instance)
    if not has_steps and not (inside := in_common_window(ops, instances)).all():
        ops = replace(ops.only(inside), step=np.zeros(inside.sum(), np.int64))
        instances = find_instances(ops)
    peers = find_peers(run, ops, has_steps=has_steps)
    overlap = find_overlap(ops, instances, peers)
    timeline, barriers = find_barriers(build_timeline(ops, overlap), overlap, instances, peers)
    return Job(
        run=run,
        steps=steps,
        has_steps=has_steps,
        window_ratio=len(ops) / len(captured),
        ops=ops,
        peers=peers,
        instances=instances,
        overlap=overlap,
        timeline=timeline,
        barriers=barriers,
        launches=find_launches(ops, timeline),
        unprofiled=find_unprofiled(run, ops, instances, overlap, timeline, peers),
    )
