"""How much longer a rank's device idles than its peers', and what it would save without that."""

from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import (
    MAD_TO_SIGMA,
    Flags,
    Ids,
    Values,
    group_median,
    ratio,
)
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.model.timeline.events import BEGIN
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, QUICK_SHARE, Suspect

_OUTLIER_SIGMAS = 7
# A smaller excess counts if it adds up to this many deviations, and recurs in iterations with this share of idle time.
_STEADY_SIGMAS = 4
_STEADY_SHARE = 0.6
# No stage's program explains more than this multiple of the job's usual idle time.
_STAGE_IDLE_RATIO = 3
# Healthy hosts differ by a deviation of at least this share of their idle time.
_HOST_JITTER_RATIO = 0.12
# A rank is named only if it loses this share of the job, and this share of what the worst rank loses.
_LEAST_LOST_RATIO = 0.025
_SHARE_OF_WORST = 0.25


@dataclass(frozen=True, eq=False)
class IdleExcess:
    # Members by iterations.
    idle: Values
    usual: Values
    # Per member: its idle time beyond the usual, in the iterations where that stands out.
    lost: Values


def idle_grid(job: Job, idle: Values, is_known: Flags) -> Values:
    return np.where(is_known[:, None] & job.is_comparable, job.per_iteration(idle), np.nan)


def usual_idle(job: Job, grid: Values, *, differs_by_stage: bool) -> Values:
    """Launch gaps depend on a stage's program. A stall does not: if only one stage has it, the others wait for that."""
    alone_in_stage = (np.bincount(job.peers.stage)[job.peers.stage] == 1)[:, None]
    of_job, of_stage = _norm(job, grid, np.zeros_like(job.peers.stage)), _norm(job, grid, job.peers.stage)
    if not differs_by_stage:
        return np.fmin(of_job, of_stage)
    return np.where(alone_in_stage | (of_stage > _STAGE_IDLE_RATIO * of_job), of_job, of_stage)


def _norm(job: Job, grid: Values, pools: Ids) -> Values:
    """The median of each pool and iteration, unless a fair share idles far less: then most of the pool is stalled."""
    median = job.norm(grid, pools)
    is_quick = _STAGE_IDLE_RATIO * grid < median
    are_enough = job.mean(np.where(np.isnan(grid), np.nan, is_quick), pools) > QUICK_SHARE
    return np.where(are_enough, job.norm(np.where(is_quick, grid, np.nan), pools), median)


def idle_excess(job: Job, grid: Values, usual: Values, *, is_noisy: bool = True) -> IdleExcess:
    """A rank loses time if it idles a little longer throughout, or far longer in some iteration."""
    excess, has_usual = np.nan_to_num(grid - usual), np.nan_to_num(usual)
    deviation = job.norm(np.where(grid <= _STAGE_IDLE_RATIO * usual, np.abs(excess), np.nan), job.peers.stage)
    sigma = np.fmax(MAD_TO_SIGMA * deviation, _HOST_JITTER_RATIO * has_usual) * is_noisy
    is_steady = excess.sum(axis=1) > _STEADY_SIGMAS * np.sqrt(np.square(sigma).sum(axis=1))
    weight = has_usual + 1
    is_steady &= (weight * (excess > 0)).sum(axis=1) >= _STEADY_SHARE * weight.sum(axis=1)
    stands_out = excess > np.maximum(LEAST_EXCESS_RATIO * job.duration / grid.shape[1], _OUTLIER_SIGMAS * sigma)
    return IdleExcess(grid, usual, np.where(is_steady[:, None] | stands_out, excess, 0).sum(axis=1))


def worst_ranks(job: Job, excess: IdleExcess) -> Flags:
    # Ranks that each pause in another iteration cost their sum.
    is_costly = excess.lost.sum() > _LEAST_LOST_RATIO * job.duration
    return np.asarray(is_costly & (excess.lost > _SHARE_OF_WORST * excess.lost.max()))


def same_segment(job: Job) -> Ids:
    """Per event: a number that it shares with the same event of its stage's other ranks and iterations."""
    return job.peers.position[job.timeline.op] * 4 + job.timeline.event_type


def excess_by_segment(job: Job, idle: Values, excess: IdleExcess, blamed: Flags) -> Values:
    """Takes each cell's excess from the segments that are longer than the same ones on other ranks."""
    spare = np.where(blamed[:, None], np.fmax(excess.idle - excess.usual, 0), 0)
    same = same_segment(job)
    usual = group_median(same, np.where(blamed[job.timeline.member], np.nan, idle))[same]
    unusual = np.maximum(idle - np.where(np.isnan(usual), group_median(same, idle)[same], usual), 0)
    taken = job.share_out(unusual, np.minimum(ratio(spare, job.per_iteration(unusual)), 1))
    rest = idle - taken
    return taken + job.share_out(rest, np.minimum(ratio(spare - job.per_iteration(taken), job.per_iteration(rest)), 1))


def begin_lateness(job: Job) -> Values:
    begins = job.instances.clocks.aligned(np.arange(len(job.members)), job.ops.begin)
    return np.maximum(begins - group_median(job.peers.stage, begins)[job.peers.stage], 0)


def idle_suspect(
    job: Job, kind: api.CauseKind.ValueType, name: str, excess: IdleExcess, blamed: Flags, saving: Values
) -> Suspect:
    ranks, grids = job.members.ranks[blamed].tolist(), (excess.idle, np.fmin(excess.usual, excess.idle))
    observed, expected = (job.per_step(np.nan_to_num(each[blamed]).sum(axis=1).mean()) for each in grids)
    # What delays a rank in each iteration has delayed it in the first too, before its capture's first kernel.
    most = np.fmax(excess.idle - excess.usual, 0).max(axis=1)
    saving = saving.copy()
    saving[job.timeline.event_type == BEGIN] = np.where(blamed, np.minimum(begin_lateness(job), most), 0)
    # A mended host is like its peers, whose launches then set the pace.
    launching = np.where(blamed[job.timeline.member[job.launches.event]], job.launches.work, 0)
    summary = sentence(name, ranks=ranks, observed_ns=observed, expected_ns=expected)
    return Suspect(kind, ranks, Saving(local=saving, launching=launching), summary, observed, expected)
