"""What the devices' timelines show of the hosts, for captures that recorded no launches.

Ranks that wait for a slow host show no idle time, as their own hosts get ahead meanwhile. But all ranks idle just after
a synchronization, and the lengths of those segments compare their hosts.
"""

import numpy as np

from npuscope.model.arrays import Flags, Ids, Values, group_ids, group_max, group_median, group_min, group_sum, ratio
from npuscope.model.job import Job
from npuscope.model.timeline.events import ISSUE
from npuscope_tuner.diagnosis.evidence.host_speeds import PAUSE_NS, HostTimes

_MEAN_KERNEL = "SELECT sum(total_ns) / sum(call_count) AS duration_ns FROM kernel_sums"
# Any healthy host keeps up with kernels that are longer than this.
_LAUNCH_NS = 100_000
# A device that idles for this share of a segment was waiting for its host.
_STARVED_RATIO = 0.3
# A few segments measure a host only roughly, so it must be this many times slower.
_SLOW_HOST_RATIO = 1.25
_LEAST_COUNT = 3


def estimate_hosts(job: Job) -> HostTimes:
    timeline, slowness = job.timeline, _slowness(job)[0]
    slowness = np.where(slowness > _SLOW_HOST_RATIO, slowness, 1)
    pauses = group_sum(timeline.member, np.where(_is_pause(job), timeline.other_idle, 0))
    extra = pauses + (1 - 1 / slowness) * group_sum(timeline.member, timeline.local)
    has_short_kernels = 0 < (job.run.rows(_MEAN_KERNEL)[0].duration_ns or 0) < _LAUNCH_NS
    return HostTimes(extra, np.full(len(extra), np.nan), is_launch_bound=has_short_kernels)


def idle_of_a_healthy_host(job: Job) -> Values:
    """Per event: the idle time that its segment would keep if its host were like its peers'."""
    timeline, (slowness, is_telling) = job.timeline, _slowness(job)
    # The host goes on launching while the op before the segment runs.
    previous = np.roll(timeline.op, 1)
    busy = timeline.compute + np.where(job.overlap.is_async[previous], 0, job.transfer[previous])
    healthy = np.maximum((busy + timeline.other_idle) / slowness[timeline.member] - busy, 0)
    is_slow = (slowness > _SLOW_HOST_RATIO)[timeline.member] & (timeline.event_type == ISSUE)
    return np.where(is_slow & ~is_telling, healthy, 0)


def _same_event(job: Job) -> Ids:
    """Per event: a number that it shares with the same event on its stage's other ranks."""
    op = job.timeline.op
    return group_ids(job.peers.position[op], job.peers.iteration[op], job.timeline.event_type.astype(np.int64))


def _is_pause(job: Job) -> Flags:
    same, idle = _same_event(job), job.timeline.other_idle
    return np.asarray(idle - group_median(same, idle)[same] > PAUSE_NS)


def _slowness(job: Job) -> tuple[Values, Flags]:
    """Per member, with 1 where nothing tells. Also flags the events whose segments tell it."""
    timeline, same = job.timeline, _same_event(job)
    length = timeline.compute + timeline.other_idle
    usual_length, least_idle = group_median(same, length)[same], group_min(same, timeline.other_idle)[same]
    starved = np.where((timeline.event_type == ISSUE) & (least_idle > _STARVED_RATIO * usual_length), least_idle, 0)
    # Of an iteration's segments in which all ranks starve, the longest is least shortened by an earlier wait.
    is_telling = (starved > 0) & (starved == group_max(job.cell, starved)[job.cell])
    # After a synchronization they starve every time, and not only until some hosts have got ahead.
    recurs = group_sum(timeline.member, is_telling) >= min(_LEAST_COUNT, job.peers.iteration_count)
    is_telling &= recurs[timeline.member]
    own, usual = (group_sum(timeline.member, each * is_telling) for each in (length, usual_length))
    return np.maximum(ratio(own, usual, 1), 1), is_telling
