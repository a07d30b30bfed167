"""All that the diagnosis knows of a job."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npuscope.store.run_data import RunData
from npuscope_tuner.diagnosis.arrays import Ids, Values, group_max, group_mean, group_median, group_sum
from npuscope_tuner.diagnosis.model.absentees import Absentees, find_absentees
from npuscope_tuner.diagnosis.model.barriers import Barriers, find_barriers
from npuscope_tuner.diagnosis.model.lines import FINISH, Lines, trace_lines
from npuscope_tuner.diagnosis.model.meetings import Meetings, find_meetings
from npuscope_tuner.diagnosis.model.ops import Ops, load_ops
from npuscope_tuner.diagnosis.model.peers import Peers, find_peers

_MOST_UNPAIRED_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class Job:
    run: RunData
    steps: Sequence[int]
    ops: Ops
    peers: Peers
    meetings: Meetings
    lines: Lines
    barriers: Barriers
    absentees: Absentees

    @cached_property
    def duration(self) -> float:
        """From the first rank's beginning to the last one's finish."""
        return float((self.ops.finish + self.meetings.shift).max())

    @cached_property
    def all_arrived(self) -> Values:
        """Per meeting."""
        absent = group_max(self.absentees.meeting, self.absentees.arrival, self.meetings.count)
        return np.maximum(self.meetings.last_start, absent)

    @cached_property
    def wait(self) -> Values:
        """Per op: the part of it before the last member arrived."""
        waited = np.clip(self.all_arrived[self.meetings.meeting] - self.meetings.start, 0, self.ops.duration)
        return np.where(self.meetings.leaves_early, 0, waited)

    @cached_property
    def transfer(self) -> Values:
        """Per op: the rest of it."""
        return self.ops.duration - self.wait

    @cached_property
    def unpaired_ratio(self) -> float:
        """The share of the point-to-point ops whose partner was not found."""
        unpaired = self.meetings.size[self.meetings.meeting[self.ops.is_p2p]] == 1
        return float(unpaired.mean()) if len(unpaired) else 0

    @property
    def has_broken_pipelines(self) -> bool:
        """Whether the replay may be unable to pass a gain from stage to stage."""
        return self.unpaired_ratio > _MOST_UNPAIRED_RATIO

    @cached_property
    def cell(self) -> Ids:
        """Per point: its place in a flattened grid of members by rounds."""
        return self.lines.member * self.peers.round_count + self.peers.round[self.lines.op]

    def per_round(self, stretches: Values) -> Values:
        """Sums a value per point into a grid of members by rounds. What follows a rank's last op holds nobody up."""
        shape = len(self.ops.ranks), self.peers.round_count
        starts = self._cell_starts
        sums = np.add.reduceat(stretches, starts)
        counts = self.lines.point_type[starts] != FINISH
        return group_sum(self.cell[starts[counts]], sums[counts], shape[0] * shape[1]).reshape(shape)

    @cached_property
    def _cell_starts(self) -> Ids:
        """The points that begin a run of one cell, and each finish."""
        return np.flatnonzero((np.diff(self.cell, prepend=-1) != 0) | (self.lines.point_type == FINISH))

    def stage_norm(self, grid: Values) -> Values:
        """For each cell of a grid, the median of its stage in its round."""
        return group_median(self._stage_round.ravel(), grid.ravel())[self._stage_round]

    def stage_mean(self, grid: Values) -> Values:
        return group_mean(self._stage_round.ravel(), grid.ravel())[self._stage_round]

    @cached_property
    def _stage_round(self) -> Ids:
        return self.peers.stage[:, None] * self.peers.round_count + np.arange(self.peers.round_count)

    def share_out(self, stretches: Values, shares: Values) -> Values:
        """Per point: the share of each stretch that a grid gives for its cell."""
        return np.where(self.lines.point_type == FINISH, 0, stretches * np.nan_to_num(shares).ravel()[self.cell])

    def per_step(self, total: float) -> int:
        return round(total / len(self.steps))


def model_job(run: RunData, steps: Sequence[int]) -> Job | None:
    """None without communication ops."""
    if not (ops := load_ops(run, steps)):
        return None
    peers, meetings = find_peers(run, ops), find_meetings(ops)
    lines, barriers = find_barriers(trace_lines(ops, peers), meetings, peers)
    return Job(run, steps, ops, peers, meetings, lines, barriers, find_absentees(run, ops, meetings, lines, peers))
