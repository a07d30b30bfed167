"""Each rank's timeline of local work, with the events where it issues an op and where it waits for one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from npuscope.model.arrays import Flags, Ids, Values, group_ids, group_sum, last_flagged, previous_rows
from npuscope.model.collectives.ops import Ops
from npuscope.model.topology.peers import Peers

BEGIN, JOIN, ISSUE, FINISH = range(4)
# An op that starts this soon after the one before it on its stream was ready earlier, at an unknown time.
_QUEUED_GAP_NS = 100_000
# Less than this share of a stage's compute beside a kind of op is only imprecise time stamps.
_OVERLAP_RATIO = 0.002
# Below this share of time without compute, the device was not waiting for an op but launching kernels.
_WAITING_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class Timeline:
    # Per op.
    previous_on_stream: Ids
    is_queued: Flags
    # Whether ops of its kind run beside compute on its stage.
    is_async: Flags
    # Whether its rank's work stood still until it ended.
    is_joined: Flags
    # Per event, by member and time. The durations are those of the segment that ends at the event.
    event_type: NDArray[np.int8]
    member: Ids
    # The op that is issued or joined; for the two ends of a timeline, its first and last op.
    op: Ids
    time: Values
    compute: Values
    dataloader: Values
    gc: Values
    other_idle: Values

    @cached_property
    def local(self) -> Values:
        return self.compute + self.dataloader + self.gc + self.other_idle

    @cached_property
    def last_join(self) -> Ids:
        """The event before each one at which its rank last waited, or began."""
        return last_flagged(self.event_type <= JOIN)

    def lead_up(self, local: Values) -> Values:
        """Per event: the local work since `last_join`."""
        progress = np.cumsum(local)
        return np.asarray(progress - progress[self.last_join])


def build_timeline(ops: Ops, peers: Peers) -> Timeline:
    previous = previous_rows(ops.stream)
    gap = ops.start - ops.end[previous]
    like = group_ids(peers.stage[ops.member], peers.kind)
    stage_compute = group_sum(peers.stage, ops.compute_total)[peers.stage[ops.member]]
    is_async = group_sum(like, ops.overlapped)[like] > _OVERLAP_RATIO * stage_compute
    is_queued = is_async & (previous >= 0) & (gap >= 0) & (gap < _QUEUED_GAP_NS)

    every_op, members = np.arange(len(ops)), np.arange(len(ops.ranks))
    first, last = np.searchsorted(ops.member, members), np.searchsorted(ops.member, members, side="right") - 1
    begin = -(ops.compute_before + ops.idle_before)[first]
    # In this order, so that an op which ends just as the next starts is over by then.
    event_type = np.repeat(
        np.array([BEGIN, JOIN, ISSUE, FINISH], np.int8), [len(members), len(ops), len(ops), len(members)]
    )
    op = np.concatenate([first, every_op, every_op, last])
    # No op may end before it starts, nor a timeline finish before its ops.
    time = np.concatenate([begin, ops.start + np.maximum(ops.duration, 0.5), ops.start, ops.finish + 1])
    order = np.argsort((time - begin[ops.member[op]]) + ops.member[op] * (np.ptp(time) + 1), kind="stable")
    event_type, op, time = event_type[order], op[order], time[order]

    computed = _running_total(ops.compute_before, event_type, op) + np.where(event_type == JOIN, ops.overlapped[op], 0)
    is_joined = _find_joins(event_type, op, time, computed, is_async)
    kept = np.where(event_type == JOIN, is_joined[op], (event_type != ISSUE) | ~is_queued[op])
    event_type, op, time, computed = event_type[kept], op[kept], time[kept], computed[kept]

    def segments(running_total: Values) -> Values:
        return np.where(event_type == BEGIN, 0, np.maximum(np.diff(running_total, prepend=0), 0))

    compute = segments(computed)
    dataloader, gc, all_idle = (
        segments(_running_total(before, event_type, op))
        for before in (ops.dataloader_before, ops.gc_before, ops.idle_before)
    )
    # Before a join, time without compute is waiting. Elsewhere it is the host's, even while an op runs.
    idle = np.where(event_type == JOIN, all_idle, segments(time) - compute)
    return Timeline(
        previous_on_stream=previous,
        is_queued=is_queued,
        is_async=is_async,
        is_joined=is_joined,
        event_type=event_type,
        member=ops.member[op],
        op=op,
        time=time,
        compute=compute,
        dataloader=dataloader,
        gc=gc,
        other_idle=np.maximum(idle - dataloader - gc, 0),
    )


def _running_total(before: Values, event_type: NDArray[np.int8], op: Ids) -> Values:
    """Per event: the sum of a value per op, up to the event's op."""
    total, begins = np.cumsum(before)[op], np.flatnonzero(event_type == BEGIN)
    total[begins] -= before[op[begins]]
    return total


def _find_joins(event_type: NDArray[np.int8], op: Ids, time: Values, computed: Values, is_async: Flags) -> Flags:
    """A blocking op is always waited for; another only if the device had nothing else to do just before its end."""
    elapsed = np.diff(time, prepend=0)
    stood_still = elapsed - np.diff(computed, prepend=0) > _WAITING_RATIO * elapsed
    blocking_in_flight = np.cumsum(~is_async[op] * ((event_type == ISSUE).astype(np.int64) - (event_type == JOIN)))
    is_joined = ~is_async
    is_joined[op[(event_type == JOIN) & stood_still & (blocking_in_flight == 0)]] = True
    return is_joined
