"""Replays a job with some of its durations changed.

An instance is reached when its last member has issued its op. Each member's op then takes its own transfer time. A rank
goes on from a join when both its local work and the op are done.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from npuscope.model.arrays import Ids, Values
from npuscope.model.job import Job, job_of
from npuscope.model.replay.graph import DependencyGraph
from npuscope.model.timeline.events import BEGIN, FINISH, ISSUE, JOIN
from npuscope.store.run_data import RunData

# Cases are replayed side by side while their weights number no more than this.
_WEIGHTS_AT_ONCE = 8_000_000


@dataclass(frozen=True, eq=False)
class Saving:
    """Time taken off the measured durations."""

    # Per event of the timeline. At a rank's first event, it makes the rank begin sooner.
    local: Values | float = 0.0
    # Per op.
    transfer: Values | float = 0.0
    # Per op: how much sooner it is issued, without any work being saved.
    issue: Values | float = 0.0
    # Per row of the unprofiled ranks.
    unprofiled: Values | float = 0.0
    # Per launch.
    launching: Values | float = 0.0

    def __add__(self, other: Saving) -> Saving:
        return Saving(
            self.local + other.local,
            self.transfer + other.transfer,
            self.issue + other.issue,
            self.unprofiled + other.unprofiled,
            self.launching + other.launching,
        )


@dataclass(frozen=True, eq=False)
class _Durations:
    begins_sooner: Values
    lead_up: Values
    transfer: Values
    issued_sooner: Values
    unprofiled_arrival: Values
    launching: Values


@dataclass(frozen=True, eq=False)
class _Edges:
    sources: Ids
    targets: Ids
    weigh: Callable[[_Durations], Values]


class Replayer:
    def __init__(self, job: Job) -> None:
        self._job = job
        timeline, instances = job.timeline, job.instances
        self._event_time = instances.clocks.aligned(timeline.member, timeline.time)
        # Node 0 is the start of time. An issue is no node, but an edge to its op's instance.
        self._node_times = [np.zeros(1)]
        early, events = np.flatnonzero(instances.leaves_early), np.flatnonzero(timeline.event_type != ISSUE)
        self._instance_node = self._add_nodes(job.all_arrived)
        self._op_node = self._instance_node[instances.instance]
        self._op_node[early] = self._add_nodes(instances.start[early])
        self._event_node = np.full(len(timeline), -1)
        self._event_node[events] = self._add_nodes(self._event_time[events])
        self._edges = [
            *self._timeline_edges(),
            *self._host_edges(),
            self._stream_edges(),
            self._gradient_edges(),
            self._barrier_edges(),
            self._unprofiled_edges(),
            _instant(self._op_node[early], self._instance_node[instances.instance[early]]),
        ]
        self._graph = DependencyGraph(
            np.concatenate([edges.sources for edges in self._edges]),
            np.concatenate([edges.targets for edges in self._edges]),
            np.concatenate(self._node_times),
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

    def _add_nodes(self, measured_times: Values) -> Ids:
        first = sum(map(len, self._node_times))
        self._node_times.append(measured_times)
        return first + np.arange(len(measured_times))

    def _join_before(self, events: Ids) -> Ids:
        """The nodes from which these events' `lead_up` counts."""
        return np.asarray(self._event_node[self._job.timeline.last_join[events]])

    def _weights(self, saving: Saving) -> Values:
        job = self._job
        durations = _Durations(
            np.broadcast_to(saving.local, len(job.timeline)),
            job.timeline.lead_up(np.maximum(job.timeline.local - saving.local, 0)),
            np.maximum(job.transfer - saving.transfer, 0),
            np.broadcast_to(saving.issue, len(job.ops)),
            job.unprofiled.arrival - saving.unprofiled,
            np.maximum(job.launches.work - saving.launching, 0),
        )
        return np.concatenate([edges.weigh(durations) for edges in self._edges])

    def _timeline_edges(self) -> list[_Edges]:
        timeline, node = self._job.timeline, self._event_node
        begins, issues, joins = (np.flatnonzero(timeline.event_type == each) for each in (BEGIN, ISSUE, JOIN))
        # A join that directly follows its own op's issue is already behind that issue.
        is_direct = (timeline.event_type == JOIN) & (np.roll(timeline.op, 1) == timeline.op) & (timeline.local < 1)
        is_direct &= np.roll(timeline.event_type, 1) == ISSUE
        onward = np.flatnonzero(np.isin(timeline.event_type, (JOIN, FINISH)) & ~is_direct)
        issued, joined_ops = timeline.op[issues], timeline.op[joins]
        return [
            _Edges(np.zeros_like(begins), node[begins], lambda d: self._event_time[begins] - d.begins_sooner[begins]),
            _Edges(
                self._join_before(issues), self._op_node[issued], lambda d: d.lead_up[issues] - d.issued_sooner[issued]
            ),
            _Edges(self._join_before(onward), node[onward], lambda d: d.lead_up[onward]),
            _Edges(self._op_node[joined_ops], node[joins], lambda d: d.transfer[joined_ops]),
        ]

    def _host_edges(self) -> list[_Edges]:
        """No op starts before its launch. A host that was in step with its device stays as little ahead of it."""
        launches = self._job.launches
        node = self._add_nodes(self._event_time[launches.event] - launches.queued)
        later = np.flatnonzero(np.diff(self._job.timeline.member[launches.event], prepend=-1) == 0)
        op = self._job.timeline.op[launches.event]
        in_step = np.flatnonzero(launches.is_in_step)
        event, queued = launches.event[in_step], launches.queued[in_step]
        return [
            _Edges(node[later - 1], node[later], lambda d: d.launching[later]),
            _Edges(self._join_before(event), node[in_step], lambda d: np.maximum(d.lead_up[event] - queued, 0)),
            _Edges(node, self._op_node[op], lambda d: -d.issued_sooner[op]),
        ]

    def _stream_edges(self) -> _Edges:
        ops, overlap = self._job.ops, self._job.overlap
        previous = overlap.previous_on_stream
        gap = ops.start - ops.end[previous]
        later = np.flatnonzero((previous >= 0) & (gap >= 0) & (overlap.is_queued | ~overlap.is_joined[previous]))
        earlier, kept_gap = previous[later], np.where(overlap.is_queued, gap, 0)[later]
        return _Edges(self._op_node[earlier], self._op_node[later], lambda d: d.transfer[earlier] + kept_gap)

    def _gradient_edges(self) -> _Edges:
        """The last of a queue of reductions carries the last gradients, so it cannot start before compute ends."""
        ops, timeline = self._job.ops, self._job.timeline
        is_last = self._job.overlap.is_queued & ops.has_type("allReduce", "reduceScatter")
        is_last &= (ops.gap_before_end >= ops.duration) & ~self._job.overlap.is_followed
        joins = np.flatnonzero((timeline.event_type == JOIN) & is_last[timeline.op])
        return _Edges(self._join_before(joins), self._op_node[timeline.op[joins]], lambda d: d.lead_up[joins])

    def _barrier_edges(self) -> _Edges:
        waiter, setter = self._job.barriers.waiter, self._job.barriers.setter
        apart = self._event_time[waiter] - self._event_time[setter]
        targets = self._op_node[self._job.timeline.op[waiter]]
        return _Edges(self._join_before(setter), targets, lambda d: d.lead_up[setter] + apart)

    def _unprofiled_edges(self) -> _Edges:
        """An unprofiled rank is taken to need as long as it did since the op where it was last seen."""
        unprofiled = self._job.unprofiled
        earlier = unprofiled.earlier_op
        was_seen = earlier >= 0
        return _Edges(
            np.where(was_seen, self._op_node[earlier], 0),
            self._instance_node[unprofiled.instance],
            lambda d: np.where(was_seen, d.transfer[earlier], 0) + d.unprofiled_arrival - unprofiled.left,
        )


def replayer_of(run: RunData) -> Replayer:
    """For a run that has a job. Its graph is built once for a revision."""
    return run.derived(_build_replayer)


def _build_replayer(run: RunData) -> Replayer:
    job = job_of(run)
    assert job
    return Replayer(job)


def _instant(sources: Ids, targets: Ids) -> _Edges:
    return _Edges(sources, targets, lambda _: np.zeros(len(sources)))
