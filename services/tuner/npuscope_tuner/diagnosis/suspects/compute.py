"""Three reasons for computing longer than others: a slow device, more samples, or a heavier stage."""

import numpy as np

from npuscope.model.arrays import (
    Flags,
    Values,
    group_count,
    group_ids,
    group_mean,
    group_median,
    group_sum,
    lower_median,
    ratio,
    robust_sigma,
)
from npuscope.model.job import Job
from npuscope.model.replay.balance import compute_grid, even_out_stages, even_out_work, stage_compute
from npuscope.model.replay.replayer import Saving
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.kernel_evidence import LikeKernels, compare_like_kernels, kernel_gaps
from npuscope_tuner.diagnosis.suspects.suspect import QUICK_SHARE, Suspect

# Healthy devices differ by a percent or two.
_LEAST_EXCESS = 0.03
_OUTLIER_SIGMAS = 5
# Where shapes do not show uneven work, it must stand further out from noise.
_LEAST_UNSEEN_WORK_EXCESS = 0.04
# A slow device loses at least this share of its worst excess in nearly every iteration.
_STEADY_RATIO = 0.6
# Segments between ops that differ from their peers' by less than this are noise, which no fix removes.
_SEGMENT_NOISE_RATIO = 0.1


def compute_suspects(job: Job) -> list[Suspect]:
    """Each is measured on what the ones before it leave."""
    like = compare_like_kernels(job)
    slowness = _slowness(job, like)
    healthy_compute = job.timeline.compute - job.share_out(
        job.timeline.compute, 1 - 1 / _by_iteration(job, like, slowness)
    )
    found = [
        _slow_devices(job, like, slowness, healthy_compute),
        _uneven_work(job, like, healthy_compute),
        _heavy_stages(job, healthy_compute),
    ]
    return [suspect for suspect in found if suspect]


def _slowness(job: Job, like: LikeKernels) -> Values:
    """Per member: how many times longer it takes than it should, or 1 if it is not slow."""
    grid = compute_grid(job, job.timeline.compute)
    norm = np.where(np.isnan(grid), 0, job.stage_norm(grid))
    by_total = np.where(like.has_other_work, np.nan, ratio(np.nansum(grid, axis=1), norm.sum(axis=1), np.nan))
    # Without shapes, one quick rank may just have less to do.
    by_total, by_kernels = (
        _against_fastest_fifth(job, by_total, fewest=2),
        _against_fastest_fifth(job, like.slowness, fewest=1),
    )
    slowness = np.where(np.isnan(by_kernels), by_total, by_kernels)
    is_slow = job.ops.has_compute & (slowness > 1 + max(_LEAST_EXCESS, _OUTLIER_SIGMAS * robust_sigma(slowness)))
    # Samples slow the kernels that depend on them, and a bad device most kernels.
    is_proven = like.typical_slowness * (by_kernels / like.slowness) - 1 > (by_kernels - 1) / 2
    if is_slow.any() and _is_down_to_samples(job, like, is_slow, ratio(grid, _norm_without(job, grid, is_slow), 1) - 1):
        is_slow &= is_proven
    return np.where(is_slow, slowness, 1)


def _norm_without(job: Job, grid: Values, is_slow: Flags) -> Values:
    of_healthy = job.stage_norm(np.where(is_slow[:, None], np.nan, grid))
    return np.where(np.isnan(of_healthy), job.stage_norm(grid), of_healthy)


def _against_fastest_fifth(job: Job, slowness: Values, fewest: int) -> Values:
    """No device is quicker than a healthy one, so where a fair share is far below the median, the median is slow."""
    stage = job.peers.stage
    is_quick = slowness < 1 - max(2 * _LEAST_EXCESS, _OUTLIER_SIGMAS * robust_sigma(slowness))
    quick, count = group_median(stage, np.where(is_quick, slowness, np.nan)), group_sum(stage, is_quick)
    return np.asarray(
        slowness / np.where((count >= fewest) & (count > QUICK_SHARE * np.bincount(stage)), quick, 1)[stage]
    )


def _is_down_to_samples(job: Job, like: LikeKernels, is_slow: Flags, excess: Values) -> bool:
    """Longer samples slow all the ranks of a replica, and change from step to step. A bad device does neither."""
    replica = job.peers.replica
    if (group_sum(replica, is_slow)[replica] > 0)[~is_slow].any():
        return False
    slow_replicas = len(set(replica[is_slow]))
    spans_stages = group_count(group_ids(replica[is_slow], job.peers.stage[is_slow])) > slow_replicas
    if spans_stages:
        return True
    if like.has_other_work.any():
        return False
    least, most = np.quantile(excess[is_slow], [0.1, 0.9], axis=1)
    if (least >= _STEADY_RATIO * most).all():
        return False
    others_take_turns = (excess[~is_slow] > _STEADY_RATIO * most.min()).any()
    return bool(others_take_turns or slow_replicas > 1)


def _slow_devices(job: Job, like: LikeKernels, slowness: Values, healthy_compute: Values) -> Suspect | None:
    is_slow = slowness > 1
    if not is_slow.any():
        return None
    observed, expected = (_per_step(job, each, is_slow) for each in (job.timeline.compute, healthy_compute))
    ranks = job.ops.ranks[is_slow].tolist()
    in_same_stage = np.isin(job.peers.stage, job.peers.stage[is_slow]) & ~is_slow
    excess = float(slowness[is_slow].mean()) - 1
    return Suspect(
        api.CAUSE_KIND_SLOW_COMPUTE,
        ranks,
        Saving(local=job.timeline.compute - healthy_compute),
        sentence("slow_compute", ranks=ranks, excess=excess, observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        kernel_gaps(job, is_slow, in_same_stage if in_same_stage.any() else ~is_slow).largest,
        [sentence("no_shapes" if np.isnan(like.slowness[is_slow]).any() else "same_shapes")],
    )


def _uneven_work(job: Job, like: LikeKernels, compute: Values) -> Suspect | None:
    grid = np.nan_to_num(compute_grid(job, compute))
    mean = np.nan_to_num(job.stage_mean(compute_grid(job, compute)))
    # The ranks of a replica share its samples, so their mean shows the work with less of the noise.
    tensor_group = group_ids(job.peers.stage, job.peers.replica)[:, None] * grid.shape[1] + np.arange(grid.shape[1])
    by_tensor_group = group_mean(tensor_group.ravel(), ratio(grid, mean, 1).ravel())[tensor_group]
    shows_in_shapes = bool(like.has_other_work.any())
    excess = np.maximum(by_tensor_group, np.where(like.has_other_work[:, None], ratio(grid, mean, 1), 0)) - 1
    if excess.max(axis=0).mean() < (_LEAST_EXCESS if shows_in_shapes else _LEAST_UNSEEN_WORK_EXCESS):
        return None
    is_heavy = excess > np.maximum(excess.max(axis=0) / 2, _LEAST_EXCESS / 2)
    is_steady = bool((is_heavy == is_heavy[:, :1]).all())
    blamed = is_heavy[:, 0] if is_steady else job.ops.has_compute
    busiest = excess.argmax(axis=0), np.arange(grid.shape[1])
    observed, expected = job.per_step(grid[busiest].sum()), job.per_step(mean[busiest].sum())
    ranks = job.ops.ranks[blamed].tolist()
    gaps = kernel_gaps(job, blamed, np.isin(job.peers.stage, job.peers.stage[blamed]) & ~blamed)
    return Suspect(
        api.CAUSE_KIND_WORKLOAD_IMBALANCE,
        ranks,
        Saving(local=compute - even_out_work(job, compute, _SEGMENT_NOISE_RATIO)),
        sentence(
            "steady_workload" if is_steady else "shifting_workload",
            ranks=ranks,
            observed_ns=observed,
            expected_ns=expected,
        ),
        observed,
        expected,
        gaps.largest,
        _work_evidence(like, blamed, is_steady),
    )


def _work_evidence(like: LikeKernels, blamed: Flags, is_steady: bool) -> list[Sentence]:
    if like.has_other_work.any():
        return [sentence("shapes_differ")]
    return [sentence("no_shapes")] if is_steady and np.isnan(like.slowness[blamed]).all() else []


def _heavy_stages(job: Job, compute: Values) -> Suspect | None:
    stage, totals = job.peers.stage, stage_compute(job, compute)
    usual = lower_median(totals)
    excess = np.nan_to_num(ratio(totals, np.array(usual), 1) - 1)
    is_heavy = excess > max(_LEAST_EXCESS, excess.max() / 2)
    if not is_heavy.any():
        return None
    blamed, others = is_heavy[stage], ~is_heavy[stage] & job.ops.has_compute
    observed, expected = _per_step(job, compute, blamed & job.ops.has_compute), _per_step(job, compute, others)
    ranks, stages = job.ops.ranks[blamed].tolist(), ", ".join(map(str, np.flatnonzero(is_heavy)))
    gaps = kernel_gaps(job, blamed, others)
    key = "numbered_stage" if job.peers.stages_are_numbered else "stage"
    return Suspect(
        api.CAUSE_KIND_STAGE_IMBALANCE,
        ranks,
        Saving(local=compute - even_out_stages(job, compute, np.where(is_heavy, usual, totals))),
        sentence(key, stages=stages, ranks=ranks, observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        gaps.largest,
        [sentence("stage_same_work")] if gaps.is_same_work else gaps.dimension,
    )


def _by_iteration(job: Job, like: LikeKernels, slowness: Values) -> Values:
    """A device may be slow in some iterations only. Where all do the same work, the healthy ranks show in which."""
    grid, is_slow = compute_grid(job, job.timeline.compute), (slowness > 1)[:, None]
    by_iteration = ratio(grid, _norm_without(job, grid, slowness > 1), np.nan)
    has_healthy_peer = (group_sum(job.peers.stage, slowness == 1) > 0)[job.peers.stage, None]
    is_known = is_slow & has_healthy_peer & ~like.has_other_work[:, None] & ~np.isnan(by_iteration)
    return np.where(is_known, np.maximum(by_iteration, 1), slowness[:, None])


def _per_step(job: Job, compute: Values, members: Flags) -> int:
    """The members' mean compute per step, with what follows their last op."""
    known = members & job.ops.has_compute
    kept = ratio(group_sum(job.timeline.member, compute), group_sum(job.timeline.member, job.timeline.compute), 1)
    return job.per_step(float((job.ops.compute_total * kept)[known].mean()))
