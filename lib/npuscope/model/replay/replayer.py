"""Replays a job with some of its durations changed.

An instance is reached when its last member has issued its op. Each member's op then takes its own transfer time. A rank
goes on from a join when both its local work and the op are done.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from npuscope.model.arrays import Ids, Values
from npuscope.model.job import Job
from npuscope.model.replay.graph import DependencyGraph
from npuscope.model.timeline import BEGIN, FINISH, ISSUE, JOIN

# Cases are replayed side by side while their weights number no more than this.
_WEIGHTS_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class Saving:
    """Time taken off the measured durations."""

    # Per event of the timeline.
    local: Values | float = 0.0
    # Per op.
    transfer: Values | float = 0.0
    # Per row of the unprofiled ranks.
    unprofiled: Values | float = 0.0

    def __add__(self, other: Saving) -> Saving:
        return Saving(self.local + other.local, self.transfer + other.transfer, self.unprofiled + other.unprofiled)


@dataclass(frozen=True, eq=False)
class _Durations:
    lead_up: Values
    transfer: Values
    unprofiled_arrival: Values


@dataclass(frozen=True, eq=False)
class _Edges:
    sources: Ids
    targets: Ids
    weigh: Callable[[_Durations], Values]


class Replayer:
    def __init__(self, job: Job) -> None:
        self._job = job
        timeline, instances = job.timeline, job.instances
        # The nodes: the start of time, the instances, the ops that leave theirs early, and the events but for issues.
        early, self._events = np.flatnonzero(instances.leaves_early), np.flatnonzero(timeline.event_type != ISSUE)
        self._op_node = 1 + instances.instance
        self._op_node[early] = 1 + instances.count + np.arange(len(early))
        self._event_node = np.full(len(timeline.time), -1)
        self._event_node[self._events] = 1 + instances.count + len(early) + np.arange(len(self._events))
        self._event_time = timeline.time + instances.shift[timeline.member]
        self._edges = [
            *self._timeline_edges(),
            self._stream_edges(),
            self._barrier_edges(),
            self._unprofiled_edges(),
            _Edges(self._op_node[early], 1 + instances.instance[early], lambda _: np.zeros(len(early))),
        ]
        self._graph = DependencyGraph(
            np.concatenate([edges.sources for edges in self._edges]),
            np.concatenate([edges.targets for edges in self._edges]),
            np.concatenate([[0], job.all_arrived, instances.start[early], self._event_time[self._events]]),
        )

    def durations(self, savings: Sequence[Sequence[Saving]]) -> list[float]:
        """How long the job takes in each case, where a case is some savings together."""
        finishes = self._event_node[self._job.timeline.event_type == FINISH]
        at_once = max(1, _WEIGHTS_AT_ONCE // sum(len(edges.sources) for edges in self._edges))
        cases, durations = iter(savings), []
        while batch := list(islice(cases, at_once)):
            weights = np.column_stack([self._weights(sum(case, Saving())) for case in batch])
            durations += self._graph.times(weights)[finishes].max(axis=0).tolist()
        return durations

    def _weights(self, saving: Saving) -> Values:
        job = self._job
        durations = _Durations(
            job.timeline.lead_up(np.maximum(job.timeline.local - saving.local, 0)),
            np.maximum(job.transfer - saving.transfer, 0),
            job.unprofiled.arrival - saving.unprofiled,
        )
        return np.concatenate([edges.weigh(durations) for edges in self._edges])

    def _timeline_edges(self) -> list[_Edges]:
        timeline, node = self._job.timeline, self._event_node
        begins, issues, joins = (np.flatnonzero(timeline.event_type == each) for each in (BEGIN, ISSUE, JOIN))
        # A join that directly follows its own op's issue is already behind that issue.
        is_direct = (timeline.event_type == JOIN) & (np.roll(timeline.op, 1) == timeline.op) & (timeline.local == 0)
        is_direct &= np.roll(timeline.event_type, 1) == ISSUE
        onward = np.flatnonzero(np.isin(timeline.event_type, (JOIN, FINISH)) & ~is_direct)
        joined_ops = timeline.op[joins]
        return [
            _Edges(np.zeros_like(begins), node[begins], lambda _: self._event_time[begins]),
            _Edges(node[timeline.last_join[issues]], self._op_node[timeline.op[issues]], lambda d: d.lead_up[issues]),
            _Edges(node[timeline.last_join[onward]], node[onward], lambda d: d.lead_up[onward]),
            _Edges(self._op_node[joined_ops], node[joins], lambda d: d.transfer[joined_ops]),
        ]

    def _stream_edges(self) -> _Edges:
        ops, timeline = self._job.ops, self._job.timeline
        previous = timeline.previous_on_stream
        gap = ops.start - ops.end[previous]
        later = np.flatnonzero((previous >= 0) & (gap >= 0) & (timeline.is_queued | ~timeline.is_joined[previous]))
        earlier, kept_gap = previous[later], np.where(timeline.is_queued, gap, 0)[later]
        return _Edges(self._op_node[earlier], self._op_node[later], lambda d: d.transfer[earlier] + kept_gap)

    def _barrier_edges(self) -> _Edges:
        timeline, waiter, setter = self._job.timeline, self._job.barriers.waiter, self._job.barriers.setter
        apart = self._event_time[waiter] - self._event_time[setter]
        sources = self._event_node[timeline.last_join[setter]]
        return _Edges(sources, self._op_node[timeline.op[waiter]], lambda d: d.lead_up[setter] + apart)

    def _unprofiled_edges(self) -> _Edges:
        """An unprofiled rank is taken to need as long as it did since the op where it was last seen."""
        job, earlier = self._job, self._job.unprofiled.earlier_op
        was_seen = earlier >= 0
        return _Edges(
            np.where(was_seen, self._op_node[earlier], 0),
            1 + job.unprofiled.instance,
            lambda d: np.where(was_seen, d.transfer[earlier], 0) + d.unprofiled_arrival - job.unprofiled.left,
        )
