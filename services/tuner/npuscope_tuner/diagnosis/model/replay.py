"""Replays a job with some of its durations changed.

A meeting is reached when its last member has issued its op. Each member's op then takes its own transfer time. A rank
goes on from a join when both its local work and the op are done.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from npuscope_tuner.diagnosis.arrays import Ids, Values
from npuscope_tuner.diagnosis.model.graph import DependencyGraph
from npuscope_tuner.diagnosis.model.job import Job
from npuscope_tuner.diagnosis.model.lines import BEGIN, FINISH, ISSUE, JOIN

# Cases are replayed side by side while their weights number no more than this.
_WEIGHTS_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class Saving:
    """Time taken off the measured durations."""

    # Per point of the ranks' lines.
    local: Values | float = 0.0
    # Per op.
    transfer: Values | float = 0.0
    # Per row of the absentees.
    absent: Values | float = 0.0

    def __add__(self, other: Saving) -> Saving:
        return Saving(self.local + other.local, self.transfer + other.transfer, self.absent + other.absent)


@dataclass(frozen=True, eq=False)
class _Durations:
    lead_up: Values
    transfer: Values
    absent_arrival: Values


@dataclass(frozen=True, eq=False)
class _Edges:
    sources: Ids
    targets: Ids
    weigh: Callable[[_Durations], Values]


class Replayer:
    def __init__(self, job: Job) -> None:
        self._job = job
        lines, meetings = job.lines, job.meetings
        # The nodes: the start of time, the meetings, the ops that leave theirs early, and the points but for issues.
        early, self._points = np.flatnonzero(meetings.leaves_early), np.flatnonzero(lines.point_type != ISSUE)
        self._op_node = 1 + meetings.meeting
        self._op_node[early] = 1 + meetings.count + np.arange(len(early))
        self._point_node = np.full(len(lines.time), -1)
        self._point_node[self._points] = 1 + meetings.count + len(early) + np.arange(len(self._points))
        self._point_time = lines.time + meetings.shift[lines.member]
        self._edges = [
            *self._line_edges(),
            self._stream_edges(),
            self._barrier_edges(),
            self._absentee_edges(),
            _Edges(self._op_node[early], 1 + meetings.meeting[early], lambda _: np.zeros(len(early))),
        ]
        self._graph = DependencyGraph(
            np.concatenate([edges.sources for edges in self._edges]),
            np.concatenate([edges.targets for edges in self._edges]),
            np.concatenate([[0], job.all_arrived, meetings.start[early], self._point_time[self._points]]),
        )

    def durations(self, savings: Sequence[Sequence[Saving]]) -> list[float]:
        """How long the job takes in each case, where a case is some savings together."""
        finishes = self._point_node[self._job.lines.point_type == FINISH]
        at_once = max(1, _WEIGHTS_AT_ONCE // sum(len(edges.sources) for edges in self._edges))
        cases, durations = iter(savings), []
        while batch := list(islice(cases, at_once)):
            weights = np.column_stack([self._weights(sum(case, Saving())) for case in batch])
            durations += self._graph.times(weights)[finishes].max(axis=0).tolist()
        return durations

    def _weights(self, saving: Saving) -> Values:
        job = self._job
        durations = _Durations(
            job.lines.lead_up(np.maximum(job.lines.local - saving.local, 0)),
            np.maximum(job.transfer - saving.transfer, 0),
            job.absentees.arrival - saving.absent,
        )
        return np.concatenate([edges.weigh(durations) for edges in self._edges])

    def _line_edges(self) -> list[_Edges]:
        lines, node = self._job.lines, self._point_node
        begins, issues, joins = (np.flatnonzero(lines.point_type == each) for each in (BEGIN, ISSUE, JOIN))
        # A join that directly follows its own op's issue is already behind that issue.
        is_direct = (lines.point_type == JOIN) & (np.roll(lines.op, 1) == lines.op) & (lines.local == 0)
        is_direct &= np.roll(lines.point_type, 1) == ISSUE
        onward = np.flatnonzero(np.isin(lines.point_type, (JOIN, FINISH)) & ~is_direct)
        joined_ops = lines.op[joins]
        return [
            _Edges(np.zeros_like(begins), node[begins], lambda _: self._point_time[begins]),
            _Edges(node[lines.last_join[issues]], self._op_node[lines.op[issues]], lambda d: d.lead_up[issues]),
            _Edges(node[lines.last_join[onward]], node[onward], lambda d: d.lead_up[onward]),
            _Edges(self._op_node[joined_ops], node[joins], lambda d: d.transfer[joined_ops]),
        ]

    def _stream_edges(self) -> _Edges:
        ops, lines = self._job.ops, self._job.lines
        previous = lines.previous_on_stream
        gap = ops.start - ops.end[previous]
        later = np.flatnonzero((previous >= 0) & (gap >= 0) & (lines.is_queued | ~lines.is_joined[previous]))
        earlier, kept_gap = previous[later], np.where(lines.is_queued, gap, 0)[later]
        return _Edges(self._op_node[earlier], self._op_node[later], lambda d: d.transfer[earlier] + kept_gap)

    def _barrier_edges(self) -> _Edges:
        lines, waiter, setter = self._job.lines, self._job.barriers.waiter, self._job.barriers.setter
        apart = self._point_time[waiter] - self._point_time[setter]
        sources = self._point_node[lines.last_join[setter]]
        return _Edges(sources, self._op_node[lines.op[waiter]], lambda d: d.lead_up[setter] + apart)

    def _absentee_edges(self) -> _Edges:
        """An absent rank is taken to need as long as it did since the op where it was last seen."""
        job, earlier = self._job, self._job.absentees.earlier_op
        was_seen = earlier >= 0
        return _Edges(
            np.where(was_seen, self._op_node[earlier], 0),
            1 + job.absentees.meeting,
            lambda d: np.where(was_seen, d.transfer[earlier], 0) + d.absent_arrival - job.absentees.left,
        )
