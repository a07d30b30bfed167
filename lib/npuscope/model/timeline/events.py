"""Each rank's timeline: the events at which it issues an op or waits for one, and the segments of work between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from npuscope.model.arrays import Ids, Values, group_sum, last_flagged
from npuscope.model.collectives.ops import Ops, Spent
from npuscope.model.timeline.overlap import Overlap

# A rank begins, goes on after an op that it waited for, issues an op, or finishes.
BEGIN, JOIN, ISSUE, FINISH = range(4)


@dataclass(frozen=True, eq=False)
class Timeline:
    """One value per event, by member and time. A duration is that of the segment which ends at the event."""

    event_type: NDArray[np.int8]
    member: Ids
    # The op that is issued or joined; for the two ends of a timeline, its first and last op.
    op: Ids
    time: Values
    compute: Values
    # The parts of `compute` whose work the samples decide.
    attention: Values
    expert: Values
    # Time in which the device neither computed nor waited for an op, by what the host was doing.
    dataloader: Values
    gc: Values
    other_idle: Values

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def local(self) -> Values:
        """The time that does not depend on other ranks."""
        return self.compute + self.dataloader + self.gc + self.other_idle

    @cached_property
    def last_join(self) -> Ids:
        """The event before each one at which its rank last waited, or began."""
        return last_flagged(self.event_type <= JOIN)

    def lead_up(self, local: Values) -> Values:
        """Per event: the local time since `last_join`."""
        progress = np.cumsum(local)
        return np.asarray(progress - progress[self.last_join])


def build_timeline(ops: Ops, overlap: Overlap) -> Timeline:
    event_type, op, time = _events(ops, overlap)
    member, is_begin, is_join = ops.member[op], event_type == BEGIN, event_type == JOIN

    def segments(running_total: Values) -> Values:
        return np.where(is_begin, 0, np.maximum(np.diff(running_total, prepend=0), 0))

    def spent_on(activity: Spent) -> Values:
        at_start = np.cumsum(activity.before)[op]
        total = at_start + np.where(is_join, activity.during[op], 0) - np.where(is_begin, activity.before[op], 0)
        # The last op's start lies before that op's join.
        return segments(np.maximum.accumulate(total))

    compute, is_finish = spent_on(ops.compute), event_type == FINISH
    after_last_op = ops.members.compute_total - group_sum(member, compute)
    compute[is_finish] += np.clip(after_last_op, 0, (segments(time) - compute)[is_finish].clip(0))
    idle = np.maximum(segments(time) - compute - segments(overlap.waited_until(member, time)), 0)
    gc = np.minimum(spent_on(ops.gc), idle)
    dataloader = np.minimum(spent_on(ops.dataloader), idle - gc)
    return Timeline(
        event_type=event_type,
        member=member,
        op=op,
        time=time,
        compute=compute,
        attention=spent_on(ops.attention),
        expert=spent_on(ops.expert),
        dataloader=dataloader,
        gc=gc,
        other_idle=idle - dataloader - gc,
    )


def _events(ops: Ops, overlap: Overlap) -> tuple[NDArray[np.int8], Ids, Values]:
    """Each event's type, op and time."""
    joined, issued = np.flatnonzero(overlap.is_joined), np.flatnonzero(~overlap.is_queued)
    last = np.append(ops.first[1:], len(ops)) - 1
    # In this order, so that an op which ends just as the next starts is over by then.
    event_type = np.repeat(
        np.array([BEGIN, JOIN, ISSUE, FINISH], np.int8), [len(last), len(joined), len(issued), len(last)]
    )
    op = np.concatenate([ops.first, joined, issued, last])
    # No op may end before it starts, nor a rank finish before its ops.
    ends = ops.start[joined] + np.maximum(ops.duration[joined], 0.5)
    time = np.concatenate([ops.begin, ends, ops.start[issued], ops.members.finish + 1])
    order = np.argsort((time - time.min()) + ops.member[op] * (np.ptp(time) + 1), kind="stable")
    return event_type[order], op[order], time[order]
