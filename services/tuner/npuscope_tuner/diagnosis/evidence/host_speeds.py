"""How long each rank's host works, from the times of its launches."""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Ids, Values, group_ids, group_median, group_min, group_sum, lower_median, robust_sigma
from npuscope.model.job import Job

# A host that works this many times longer than its peers' is slow beyond doubt.
SLOW_HOST_RATIO = 1.15
# A delay is a pause, not a hiccup, if it is this long, or if it recurs at an op and is this share of the job.
PAUSE_NS = 2_000_000
_DELAY_RATIO = 0.02
_OUTLIER_SIGMAS = 3
# A stage's program does not explain more host time than this multiple of the other stages'.
_SLOW_STAGE_RATIO = 1.3
# Hosts that work for this share of the job can be what sets its pace.
_LAUNCH_BOUND_RATIO = 0.4


@dataclass(frozen=True, eq=False)
class HostTimes:
    """One value per member, without data fetches and garbage collection. NaN where it is unknown."""

    # Its host's time beyond that of its peers' hosts; 0 if that is within their scatter.
    extra: Values
    # Its host's time over theirs.
    slowness: Values
    # Whether healthy hosts can barely keep up. Idle time then goes to whichever is behind by chance.
    is_launch_bound: bool


def measure_hosts(job: Job) -> HostTimes:
    stage, (own, noise) = job.peers.stage, _steady_work(job)
    of_stage, of_job = _of_quicker_ranks(stage, own), _of_quicker_ranks(np.zeros_like(stage), own)
    usual = np.where((np.bincount(stage)[stage] == 1) | (of_stage > _SLOW_STAGE_RATIO * of_job), of_job, of_stage)
    scatter = max(robust_sigma((own - usual)[own < SLOW_HOST_RATIO * usual]), noise)
    extra = np.where(own - usual < _OUTLIER_SIGMAS * scatter, 0, own - usual)
    return HostTimes(extra, own / usual, bool((usual > _LAUNCH_BOUND_RATIO * job.duration).any()))


def _steady_work(job: Job) -> tuple[Values, float]:
    """Per member: what recurs at an op, and long pauses. Also the deviation that everyday hiccups leave in that."""
    event, work = job.launches.event, job.launches.work
    member = job.timeline.member[event]
    same_op = group_ids(member, job.peers.position[job.timeline.op[event]])
    usual = group_median(same_op, np.where(work > 0, work, np.nan))[same_op]
    is_delay = work - usual > min(PAUSE_NS, _DELAY_RATIO * job.duration)
    is_pause = (work - usual > PAUSE_NS) | (is_delay & (group_sum(same_op, is_delay)[same_op] > 1))
    total = group_sum(member, np.where(is_pause, work, np.fmin(work, SLOW_HOST_RATIO * usual)), len(job.members))
    hiccups = np.where((work > 0) & ~is_pause, np.minimum(np.abs(work - usual), usual / 2), 0)
    return np.where(total > 0, total, np.nan), lower_median(np.sqrt(group_sum(member, np.square(hiccups))))


def _of_quicker_ranks(pool: Ids, own: Values) -> Values:
    """Per member: the median of its pool's hosts that are not slow, however many are."""
    quickest = group_min(pool, np.nan_to_num(own, nan=np.inf))[pool]
    return group_median(pool, np.where(own < SLOW_HOST_RATIO * quickest, own, np.nan))[pool]
