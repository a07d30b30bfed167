"""The ranks' compute as it would be if work were spread evenly. Each function maps one value per event to another."""

import numpy as np

from npuscope.model.arrays import Flags, Values, group_ids, group_mean, group_sum, ratio, row_means
from npuscope.model.job import Job
from npuscope.model.timeline.events import ISSUE


def compute_grid(job: Job, compute: Values) -> Values:
    """Members by iterations; NaN where a member's compute is unknown, or its iteration is not comparable."""
    return np.where(job.members.has_compute[:, None] & job.is_comparable, job.per_iteration(compute), np.nan)


def stage_compute(job: Job, compute: Values) -> Values:
    """Per stage: the mean compute of its ranks."""
    return group_mean(job.peers.stage, row_means(compute_grid(job, compute)) * job.peers.iteration_count)


def even_out_stages(job: Job, compute: Values, totals: Values) -> Values:
    """Scales each stage to its entry in `totals`."""
    factor = np.nan_to_num(ratio(totals, stage_compute(job, compute), 1), nan=1)
    return np.asarray(compute * factor[job.peers.stage[job.timeline.member]])


def even_out_work(job: Job, compute: Values, tolerance: float) -> Values:
    """Gives each rank its stage's mean: per iteration, then up to each blocking op where it is over `tolerance` off."""
    timeline, grid = job.timeline, compute_grid(job, compute)
    compute = compute - job.share_out(compute, 1 - ratio(job.stage_mean(grid), grid, 1))
    closes = (timeline.event_type == ISSUE) & ~job.overlap.is_async[timeline.op]
    closes &= job.members.has_timeline[timeline.member]
    ends_segment = closes | np.append(timeline.member[1:] != timeline.member[:-1], True)
    segment = np.cumsum(ends_segment) - ends_segment
    op, is_compared = timeline.op[ends_segment], closes[ends_segment]
    own = np.where(is_compared, group_sum(segment, compute), np.nan)
    like = group_ids(job.peers.position[op], job.peers.iteration[op])
    factor = np.nan_to_num(ratio(group_mean(like, own)[like], own, 1), nan=1)
    return np.asarray(compute * np.where(np.abs(factor - 1) > tolerance, factor, 1)[segment])


def mean_compute_per_step(job: Job, compute: Values, members: Flags) -> int:
    """Of those of these members whose compute is known."""
    member = job.timeline.member
    kept = ratio(group_sum(member, compute), group_sum(member, job.timeline.compute), 1)
    return job.per_step(float((job.members.compute_total * kept)[members & job.members.has_compute].mean()))
