"""How quick each device is, apart from how much work it was given."""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import (
    Flags,
    Ids,
    Values,
    group_count,
    group_ids,
    group_median,
    group_sum,
    ratio,
    robust_sigma,
    row_means,
)
from npuscope.model.job import Job
from npuscope.model.replay.balance import compute_grid
from npuscope_tuner.diagnosis.evidence.like_kernels import LikeKernels, compare_like_kernels
from npuscope_tuner.diagnosis.suspects.suspect import QUICK_SHARE

# Healthy devices differ by up to a few percent. A slow one stands out from that, and from the others' scatter.
_LEAST_EXCESS = 0.05
_OUTLIER_SIGMAS = 4
# It takes this much to blame most of a stage or a whole one, or a device that is slow in some iterations only.
_CLEAR_EXCESS = 0.1
_PASSING_EXCESS = 0.25
# Replicas whose compute scatters by more than this were given different amounts of work.
_SAME_WORK_SIGMA = 0.025
# Kernels that follow the samples show more work if their excess is this many times that of the other kernels.
_MORE_WORK_FACTOR = 1.6
# A slow device loses at least this share of its worst excess in nearly every iteration.
_STEADY_RATIO = 0.6
# An excess under this share of the worst one is minor beside it.
_MINOR_RATIO = 0.1


@dataclass(frozen=True, eq=False)
class DeviceSpeeds:
    like: LikeKernels
    # Members by iterations: how many times longer a slow device takes than it should; 1 for the others.
    slowness: Values
    # Per member: the same for the small differences between healthy devices, where they are known; else 1.
    spread: Values
    # Per member: whether the evidence rules out that it only had more work.
    is_proven: Flags

    @property
    def is_slow(self) -> Flags:
        return np.asarray((self.slowness > 1).any(axis=1))


def measure_devices(job: Job) -> DeviceSpeeds:
    like = compare_like_kernels(job)
    has_shapes = ~np.isnan(like.slowness).all(axis=1)
    by_time, is_proven = _slowness_without_shapes(job, like)
    # Without steps, kernels are compared over the whole capture. Only the timeline shows when a device was slow.
    is_spread_out = (like.slowness > 1 + _LEAST_EXCESS) & (not job.has_steps)
    by_kernels = like.slowness * np.where(is_spread_out, np.nan_to_num(by_time / row_means(by_time)[:, None], nan=1), 1)
    by_time[like.has_other_work] = np.nan
    is_by_kernels = has_shapes & (job.has_steps | like.has_other_work)
    of_stage = np.nan_to_num(np.where(has_shapes[:, None], job.stage_norm(like.slowness), like.of_stage), nan=1)
    grid = np.where(is_by_kernels[:, None], by_kernels, by_time * of_stage)
    grid = np.where(job.members.has_compute[:, None], grid / _healthy_level(job, row_means(grid))[:, None], np.nan)
    slowness = _outliers(grid)

    # Samples lengthen the kernels that depend on them, and a slow device most kernels.
    mean = row_means(grid)
    is_broad = row_means(like.typical) - 1 > (row_means(np.where(has_shapes[:, None], like.slowness, grid)) - 1) / 2
    is_proven = np.where(has_shapes, is_broad, is_proven)
    is_slow = (slowness > 1).any(axis=1)
    is_slow &= (has_shapes & is_broad) | ~_has_more_work(job, mean)
    if (is_slow & ~is_proven).any():
        is_slow &= is_proven | ~_is_down_to_samples(job, like, is_slow, grid - 1)
    # A few longer kernels are no sign of a slow device, and must not be named just because another rank is far worse.
    excess = row_means(slowness) - 1
    is_slow &= is_broad | (excess > _MINOR_RATIO * excess[is_slow].max(initial=0))
    is_speed = has_shapes | ~np.isnan(like.optimizer).all(axis=1)
    spread = np.where(is_speed & ~is_slow & (np.abs(mean - 1) < _LEAST_EXCESS), mean, 1)
    return DeviceSpeeds(like, np.where(is_slow[:, None], slowness, 1), spread, is_proven)


def _slowness_without_shapes(job: Job, like: LikeKernels) -> tuple[Values, Flags]:
    """A grid from the time in kernels other than attention and experts, and per member whether it rules out work."""
    timeline, stage = job.timeline, job.peers.stage
    # Where one rank's kernels cannot be told apart, its whole stage is compared by all of them.
    are_told_apart = (group_sum(stage[job.ops.member], np.isnan(job.ops.gap_before_end)) == 0)[stage[timeline.member]]
    dense = compute_grid(job, np.maximum(timeline.compute - are_told_apart * (timeline.attention + timeline.expert), 0))
    # The ranks of a tensor-parallel group get the same samples, so only devices differ within it.
    of_group = job.norm(dense, job.peers.tensor_group)
    in_group, between_groups = ratio(dense, of_group, np.nan), ratio(of_group, job.stage_norm(dense), np.nan)
    optimizer = np.broadcast_to(job.norm(like.optimizer, job.peers.tensor_group), dense.shape)
    of_devices = _without_work(between_groups, optimizer, like.typical)
    is_backed = row_means(optimizer) - 1 > np.maximum((row_means(of_devices) - 1) / 3, _LEAST_EXCESS)
    is_proven = (row_means(in_group) - 1 > np.abs(row_means(of_devices) - 1)) | is_backed
    return in_group * of_devices, is_proven


def _without_work(longer: Values, optimizer: Values, typical: Values) -> Values:
    """The part of `longer` that is down to the devices. More samples lengthen all kernels but the optimizer's."""
    work_sigma = robust_sigma(longer)
    if work_sigma < max(_SAME_WORK_SIGMA, 1.5 * robust_sigma(optimizer)):
        is_work = (optimizer - 1 < (longer - 1) / 3) & (typical - 1 > (longer - 1) / 2)
        return np.where(is_work & (longer - 1 > _LEAST_EXCESS / 2), optimizer, longer)
    # Only the optimizer can tell. Its kernels are few, so it must be clearly slow, and the others must allow for that.
    is_clear = (row_means(optimizer)[:, None] > 1 + _CLEAR_EXCESS) | (optimizer > 1 + _PASSING_EXCESS)
    is_clear &= row_means(longer)[:, None] > row_means(optimizer)[:, None] - work_sigma * 2 / np.sqrt(longer.shape[1])
    of_devices = np.minimum(optimizer, np.where(is_clear, longer * (1 + 2 * work_sigma), 1 + _LEAST_EXCESS / 2))
    return np.where(np.isnan(optimizer), longer, of_devices)


def _healthy_level(job: Job, slowness: Values) -> Values:
    """Per member: that of its stage's healthy devices, or of the job's where the whole stage is clearly slower."""
    stage = job.peers.stage
    of_stage, of_job = _healthy_median(stage, slowness), _healthy_median(np.zeros_like(stage), slowness)
    is_alone = np.bincount(stage)[stage] == 1
    return np.where(is_alone | (of_stage > (1 + _CLEAR_EXCESS) * of_job), of_job, of_stage)


def _healthy_median(pool: Ids, slowness: Values) -> Values:
    """Per member. No device is quicker than a healthy one, so if a fair share is far below the median, that is slow."""
    is_quick = (1 + _CLEAR_EXCESS) * slowness < group_median(pool, slowness)[pool]
    are_enough = group_sum(pool, is_quick) > QUICK_SHARE * np.bincount(pool)
    level = group_median(pool, np.where(is_quick | ~are_enough[pool], slowness, np.nan))[pool]
    return group_median(pool, np.where(slowness < (1 + _CLEAR_EXCESS) * level, slowness, np.nan))[pool]


def _outliers(grid: Values) -> Values:
    """The grid where a device is slow throughout, or far slower in some iterations; 1 elsewhere."""
    mean = row_means(grid)
    is_like_others = mean < 1 + _CLEAR_EXCESS
    # The scatter from one iteration to the next is noise, which a mean over a few of them still holds.
    noise = robust_sigma((grid / mean[:, None])[is_like_others] if grid.shape[1] > 1 else np.zeros(1))
    scatter = max(robust_sigma(mean[is_like_others]), noise / np.sqrt(grid.shape[1]))
    is_steady = mean > 1 + max(_LEAST_EXCESS, _OUTLIER_SIGMAS * scatter)
    stands_out = grid > 1 + max(_PASSING_EXCESS, 1.5 * _OUTLIER_SIGMAS * robust_sigma(grid[is_like_others]))
    is_passing = row_means(np.where(stands_out, grid - 1, 0)) > _LEAST_EXCESS
    is_steady &= (
        ~is_passing | (row_means(np.where(stands_out, np.nan, grid)) > 1 + _LEAST_EXCESS) | stands_out.all(axis=1)
    )
    steady = np.where(np.isnan(grid) | (noise > _LEAST_EXCESS), mean[:, None], np.maximum(grid, 1))
    return np.where(is_steady[:, None], steady, np.where(is_passing[:, None] & stands_out, grid, 1))


def _has_more_work(job: Job, slowness: Values) -> Flags:
    """Per member: whether attention or its experts are lengthened far more than the kernels around them."""
    found = np.zeros(len(slowness), bool)
    for segments in (job.timeline.attention, job.timeline.expert):
        own = group_sum(job.timeline.member, segments)
        excess = ratio(own, group_median(job.peers.stage, own)[job.peers.stage]) - 1
        found |= excess > _MORE_WORK_FACTOR * (slowness - 1) + _LEAST_EXCESS
    return found


def _is_down_to_samples(job: Job, like: LikeKernels, is_slow: Flags, excess: Values) -> Flags:
    """Per member. Longer samples slow all ranks of a replica, and change from step to step. A device does neither."""
    replica, nobody = job.peers.replica, np.zeros_like(is_slow)
    if (group_sum(replica, is_slow)[replica] > 0)[~is_slow].any():
        return nobody
    slow_replicas = len(set(replica[is_slow]))
    spans_stages = group_count(group_ids(replica[is_slow], job.peers.stage[is_slow])) > slow_replicas
    if spans_stages:
        return is_slow
    if like.has_other_work.any():
        return nobody
    least, most = np.quantile(np.nan_to_num(excess), [0.1, 0.9], axis=1)
    others_take_turns = (excess[~is_slow] > _STEADY_RATIO * most[is_slow].min()).any()
    return np.asarray(least < _STEADY_RATIO * most) if others_take_turns or slow_replicas > 1 else nobody
