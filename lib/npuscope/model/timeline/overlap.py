"""Tells the ops that a device waited for from those that only ran beside its work.

A gap in compute while an op is open may be a wait for that op, or the host falling behind. It was a wait if compute
went on as soon as the op ended.
"""

from dataclasses import dataclass

import numpy as np

from npuscope.intervals import Intervals, Times
from npuscope.model.arrays import Flags, Ids, Values, group_mean, group_min, previous_rows
from npuscope.model.collectives.instances import Instances
from npuscope.model.collectives.ops import Ops
from npuscope.model.topology.peers import Peers

# An op that starts this soon after the one before it on its stream was ready earlier, at an unknown time.
_QUEUED_GAP_NS = 100_000
# Less compute beside an op than both of these is only imprecise time stamps.
_OVERLAP_NS = 10_000
_OVERLAP_RATIO = 0.01
_PREFETCHED_SHARE = 0.4
# A gap was a wait if this many times more of it lies before the op's end than after. A long one needs only more.
_PROMPT_FACTOR = 4
_LONG_WAIT_NS = 1_000_000
_HELD_UP_RATIO = 0.7


@dataclass(frozen=True, eq=False)
class Overlap:
    """The arrays have one value per op."""

    previous_on_stream: Ids
    # Whether the op at its position runs beside compute on some rank. The others are blocking.
    is_async: Flags
    # Whether it is async, and started only when the op before it on its stream had ended.
    is_queued: Flags
    # Whether the next op on its stream started as soon as it had ended.
    is_followed: Flags
    # Whether its rank's work stood still until it ended.
    is_joined: Flags
    # When the ranks waited for ops, on the axis of `_on_one_axis`.
    _waits: Intervals
    _span: float

    def waited_until(self, member: Ids, time: Values) -> Values:
        """A running total of the time spent waiting for ops. Only its differences on one member mean anything."""
        return self._waits.covered_until(_on_one_axis(member, time, self._span)).astype(np.float64)


def find_overlap(ops: Ops, instances: Instances, peers: Peers) -> Overlap:
    is_async = _is_async(ops, peers)
    previous = previous_rows(ops.stream)
    gap = ops.start - ops.end[previous]
    follows_at_once = (previous >= 0) & (gap >= 0) & (gap < _QUEUED_GAP_NS)
    is_followed = np.zeros(len(ops), bool)
    is_followed[previous[follows_at_once]] = True
    span = float(ops.members.finish.max() - ops.begin.min()) + 2 * _LONG_WAIT_NS
    starts, ends = _on_one_axis(ops.member, ops.start, span), _on_one_axis(ops.member, ops.end, span)
    waits = Intervals.union_of(starts[~is_async], ends[~is_async])
    is_joined = ~is_async
    if is_async.any():
        awaited, stood_still = _awaited_ops(ops, is_async, waits, ends)
        waits |= Intervals.union_of(ends[awaited] - stood_still, ends[awaited]) & Intervals.union_of(starts, ends)
        # Among the many gaps that a slow host leaves, one may close just after an op's end by chance.
        other_gaps = ops.duration - ops.compute.during - waits.covered(starts, ends)
        is_joined[awaited[stood_still > np.minimum(other_gaps[awaited], _LONG_WAIT_NS)]] = True
        held_up = np.flatnonzero(is_async & _is_held_up(ops, instances, other_gaps))
        waits |= Intervals.union_of(starts[held_up], ends[held_up])
        is_joined[held_up] = True
    return Overlap(previous, is_async, is_async & follows_at_once, is_followed, is_joined, waits, span)


def _is_held_up(ops: Ops, instances: Instances, other_gaps: Values) -> Flags:
    """Per op: whether its rank mostly stood still while the op waited for a late member, however the gap closed."""
    waited = instances.last_start[instances.instance] - instances.start
    stood_still = other_gaps - ops.dataloader.during - ops.gc.during
    least = np.maximum(_HELD_UP_RATIO * ops.duration, _LONG_WAIT_NS)
    return np.asarray(~ops.is_p2p & (np.minimum(waited, stood_still) > least))


def _on_one_axis(member: Ids, time: Values, span: float) -> Times:
    """Lays the members' times end to end, so that one set of intervals serves them all."""
    return member * int(span) + time.astype(np.int64)


def _is_async(ops: Ops, peers: Peers) -> Flags:
    beside_compute = group_mean(peers.position, ops.compute.during)
    shortest = group_min(peers.position, ops.duration)
    is_async = np.asarray(beside_compute > np.maximum(_OVERLAP_NS, _OVERLAP_RATIO * shortest))[peers.position]
    # A straggler can leave some of FSDP's ops without compute beside them on any rank. Its prefetching gives them away.
    gathers = ops.has_type("allGather") & np.array([group.role != "tp" for group in ops.groups])[ops.group]
    prefetches = group_mean(ops.group, np.where(gathers, is_async, np.nan)) > _PREFETCHED_SHARE
    return is_async | (prefetches[ops.group] & ops.has_type("allGather", "reduceScatter"))


def _awaited_ops(ops: Ops, is_async: Flags, blocking: Intervals, ends: Times) -> tuple[Ids, Times]:
    """The async ops whose end let the device go on, and how long it had stood still for each."""
    before, after = _gaps_at_ends(ops, blocking, ends)
    in_gap = np.flatnonzero(is_async & (before > 0))
    in_gap = in_gap[np.argsort(ends[in_gap], kind="stable")]
    # An op is the last to end in its gap if the next op's gap opens after that.
    last = in_gap[np.append((ends - before)[in_gap[1:]] > ends[in_gap[:-1]], True)[: len(in_gap)]]
    is_wait = before[last] > np.where(before[last] > _LONG_WAIT_NS, 1, _PROMPT_FACTOR) * after[last]
    return last[is_wait], before[last[is_wait]]


def _gaps_at_ends(ops: Ops, blocking: Intervals, ends: Times) -> tuple[Times, Times]:
    """Per op: the time before and after its end in which neither a kernel nor a blocking op ran."""
    # A capture that was stored without its gaps has each op's time without compute counted as one gap at its end.
    before = np.where(np.isnan(ops.gap_before_end), ops.duration - ops.compute.during, ops.gap_before_end)
    following = blocking.starts.searchsorted(ends)
    since_blocking = ends - np.append(-np.inf, blocking.ends)[following]
    until_blocking = np.append(blocking.starts, np.inf)[following] - ends
    before = np.maximum(np.minimum(before, since_blocking), 0)
    return before.astype(np.int64), np.minimum(np.nan_to_num(ops.gap_after_end), until_blocking).astype(np.int64)
