"""How quickly each rank's host launches kernels."""

import numpy as np

from npuscope.model.arrays import (
    Ids,
    Values,
    group_ids,
    group_median,
    group_min,
    group_sum,
    ratio,
    robust_sigma,
)
from npuscope.model.job import Job

# A host whose launches take this many times longer than its peers' is slow.
SLOW_HOST_RATIO = 1.15
# A delay is a pause, not a hiccup, if it is this long, or if it recurs at an op and is this share of the job.
PAUSE_NS = 2_000_000
_DELAY_RATIO = 0.02
_OUTLIER_SIGMAS = 3
# A stage's program does not explain more host time than this multiple of the other stages'.
_SLOW_STAGE_RATIO = 1.3


def launch_slowness(job: Job) -> Values:
    """Per member: its time for the median op's launches over that of its stage's quicker ranks; NaN if unknown."""
    event, work = job.launches.event, job.launches.work
    op, member = job.timeline.op[event], job.timeline.member[event]
    same_op = group_ids(job.peers.position[op], job.peers.iteration[op])
    over_quickest = ratio(work, group_min(same_op, work)[same_op], np.nan)
    slowness = group_median(member, over_quickest, len(job.members))
    # The quickest of many is quick by chance, so the healthy ranks lie somewhat above it.
    stage = job.peers.stage
    is_healthy = slowness < SLOW_HOST_RATIO * group_min(stage, np.nan_to_num(slowness, nan=np.inf))[stage]
    return np.asarray(slowness / group_median(stage, np.where(is_healthy, slowness, np.nan))[stage])


def extra_host_time(job: Job) -> Values:
    """Per member: its host's time beyond that of its peers' hosts, stalls apart; NaN where launches are unknown."""
    event, work, stage = job.launches.event, job.launches.work, job.peers.stage
    member = job.timeline.member[event]
    # Every host has its hiccups. Only what recurs at an op, and long pauses, count.
    same_op = group_ids(member, job.peers.position[job.timeline.op[event]])
    usual = group_median(same_op, np.where(work > 0, work, np.nan))[same_op]
    is_delay = work - usual > min(PAUSE_NS, _DELAY_RATIO * job.duration)
    is_pause = (work - usual > PAUSE_NS) | (is_delay & (group_sum(same_op, is_delay)[same_op] > 1))
    steady = np.where(is_pause | (work == 0), work, usual)
    own = np.where(np.bincount(member, minlength=len(stage)) > 1, group_sum(member, steady, len(stage)), np.nan)

    def of_quicker_ranks(pool: Ids) -> Values:
        quickest = group_min(pool, np.nan_to_num(own, nan=np.inf))[pool]
        return group_median(pool, np.where(own < SLOW_HOST_RATIO * quickest, own, np.nan))[pool]

    of_stage, of_job = of_quicker_ranks(stage), of_quicker_ranks(np.zeros_like(stage))
    is_by_job = (np.bincount(stage)[stage] == 1) | (of_stage > _SLOW_STAGE_RATIO * of_job)
    usual_total = np.where(is_by_job, of_job, of_stage)
    scatter = robust_sigma((own - usual_total)[own < SLOW_HOST_RATIO * usual_total])
    return np.where(own - usual_total < _OUTLIER_SIGMAS * scatter, 0, own - usual_total)
