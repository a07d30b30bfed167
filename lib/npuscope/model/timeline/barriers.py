"""Finds waits that the trace shows only as idle time, such as a barrier between the hosts.

A rank that idles for long, and goes on just when another gets somewhere, was waiting for that one. Taking it for a
host stall would blame the victim.
"""

from dataclasses import dataclass, replace

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_argmax, group_ids, group_sum
from npuscope.model.collectives.instances import Instances
from npuscope.model.timeline.events import ISSUE, Timeline
from npuscope.model.timeline.overlap import Overlap
from npuscope.model.topology.peers import Peers

# Idle time counts as long from this share of an iteration.
_LONG_RATIO = 0.01
# Two ranks go on together if they are less than this share of the idle time apart.
_TOGETHER_RATIO = 0.02


@dataclass(frozen=True, eq=False)
class Barriers:
    # The events that waited, and for each the event that it waited for.
    waiter: Ids
    setter: Ids


@dataclass(eq=False)
class _Issues:
    """The issues of blocking ops. Each is its own setter until it is found to have waited."""

    member: Ids
    time: Values
    idle: Values
    is_long: Flags
    setter: Ids

    def go_on_with(self, others: Ids) -> Flags:
        return self.is_long & (np.abs(self.time - self.time[others]) < _TOGETHER_RATIO * self.idle)

    def explain(self, waits: Flags, others: Ids) -> None:
        self.setter[waits] = self.setter[others[waits]]
        self.is_long &= ~waits


def find_barriers(
    timeline: Timeline, overlap: Overlap, instances: Instances, peers: Peers
) -> tuple[Timeline, Barriers]:
    """Also returns the timeline without that idle time."""
    events = np.flatnonzero((timeline.event_type == ISSUE) & ~overlap.is_async[timeline.op])
    op, idle = timeline.op[events], timeline.other_idle[events]
    is_long = idle > _LONG_RATIO * instances.end.max() / peers.iteration_count
    issues = _Issues(timeline.member[events], instances.start[op], idle, is_long, np.arange(len(events)))
    if is_long.any():
        same_op = group_ids(peers.position[op], peers.iteration[op])
        _wait_for_busy_rank(issues, same_op)
        _wait_for_laggard(issues, same_op)
        _wait_for_busy_rank(issues, instances.instance[op])
        _wait_for_other_stage(issues, peers.stage[issues.member])
    waiters = np.flatnonzero(issues.setter != np.arange(len(events)))
    other_idle = timeline.other_idle.copy()
    other_idle[events[waiters]] = 0
    return replace(timeline, other_idle=other_idle), Barriers(events[waiters], events[issues.setter[waiters]])


def _wait_for_busy_rank(issues: _Issues, together: Ids) -> None:
    """It goes on when a rank that did not idle reaches the same op."""
    last_busy = group_argmax(together, np.where(issues.is_long, -np.inf, issues.time))[together]
    issues.explain(issues.go_on_with(last_busy) & ~issues.is_long[last_busy], last_busy)


def _wait_for_laggard(issues: _Issues, same_op: Ids) -> None:
    """Several go on at once, when the rank of their stage that is furthest behind reaches some earlier op."""
    laggard = issues.member[group_argmax(same_op, issues.time)[same_op]]
    span = np.ptp(issues.time) + 1
    position, wanted = issues.member * span + issues.time, laggard * span + issues.time
    nearest = np.searchsorted((position[1:] + position[:-1]) / 2, wanted)
    waits = issues.go_on_with(nearest) & (issues.member != laggard) & ~issues.is_long[nearest]
    issues.explain(waits & (group_sum(nearest, waits)[nearest] > 1), nearest)


def _wait_for_other_stage(issues: _Issues, stage: Ids) -> None:
    """Ranks of several stages stop idling at once: the one that idled least came last."""
    long = np.flatnonzero(issues.is_long)
    long = long[np.argsort(issues.time[long])]
    is_new = np.diff(issues.time[long], prepend=-np.inf) > _TOGETHER_RATIO * issues.idle[long]
    moment = np.cumsum(is_new.astype(np.int64))
    last = np.arange(len(stage))
    last[long] = long[group_argmax(moment, -issues.idle[long])[moment]]
    issues.explain(issues.go_on_with(last) & (stage != stage[last]), last)
