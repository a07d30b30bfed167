"""Ranks whose device idles longer than their peers': for data, for garbage collection, or for the host."""

from dataclasses import dataclass, replace

import numpy as np

from npuscope.model.arrays import (
    MAD_TO_SIGMA,
    Flags,
    Ids,
    Values,
    group_ids,
    group_median,
    group_min,
    ratio,
)
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.host_speeds import SLOW_HOST_RATIO, idle_of_a_healthy_host, launch_slowness
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, QUICK_SHARE, Suspect

_WORST_STALL = """
SELECT rank, step, duration_ns AS longest_ns FROM stalls
WHERE kind = $kind AND rank IN (SELECT unnest($ranks)) AND step IN (SELECT unnest($steps))
ORDER BY duration_ns DESC, rank, step LIMIT 1
"""
_OUTLIER_SIGMAS = 7
# A smaller excess counts if it adds up to this many deviations, and recurs in this share of the iterations.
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
class _Excess:
    # Members by iterations.
    idle: Values
    usual: Values
    # Per member: its idle time beyond the usual, in the iterations where that stands out.
    lost: Values


def idle_suspects(job: Job) -> list[Suspect]:
    host = _host_suspect(job)
    stalls = [each for each in (_dataloader_suspect(job), _gc_suspect(job)) if each]
    if not host:
        return stalls
    for stall in stalls:
        # A slow CPU fetches data slowly too, and a long stall uses up the lead that hid the host's launches.
        minor, major = sorted((stall, host), key=lambda each: float(np.sum(each.saving.local)))
        if set(minor.ranks) <= set(major.ranks) and np.sum(minor.saving.local) < np.sum(major.saving.local) / 2:
            return [replace(major, saving=major.saving + minor.saving), *(each for each in stalls if each is not stall)]
    return [*stalls, host]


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


def _dataloader_suspect(job: Job) -> Suspect | None:
    grid = _grid(job, job.timeline.dataloader, job.members.has_host_spans)
    excess = _excess(job, grid, usual_idle(job, grid, differs_by_stage=False))
    return _stall_suspect(job, api.CAUSE_KIND_DATALOADER, "dataloader", job.timeline.dataloader, excess)


def _gc_suspect(job: Job) -> Suspect | None:
    timeline, grid = job.timeline, _grid(job, job.timeline.gc, job.members.has_host_spans)
    # A pause holds nobody up only if the whole stage takes it at the same event.
    together = group_ids(_same_segment(job), job.peers.iteration[timeline.op])
    shared = job.per_iteration(group_min(together, timeline.gc)[together])
    excess = _excess(job, grid, np.fmin(usual_idle(job, grid, differs_by_stage=False), shared), is_noisy=False)
    return _stall_suspect(job, api.CAUSE_KIND_GC, "gc", timeline.gc, excess)


def _stall_suspect(job: Job, kind: api.CauseKind.ValueType, name: str, idle: Values, excess: _Excess) -> Suspect | None:
    if not (blamed := _worst_ranks(job, excess)).any():
        return None
    suspect = _suspect(job, kind, name, excess, blamed, _longest_first(job, idle, excess, blamed))
    worst = job.run.rows(_WORST_STALL, {"kind": name, "ranks": suspect.ranks, "steps": list(job.steps)})
    return replace(suspect, evidence=[sentence("worst_stall", **row._asdict()) for row in worst])


def _host_suspect(job: Job) -> Suspect | None:
    timeline = job.timeline
    # On a rank without a host trace, its other idle time holds the stalls that are told apart on the others.
    stalls = _grid(job, timeline.dataloader + timeline.gc, job.members.has_host_spans)
    grid = _grid(job, timeline.other_idle, job.members.has_compute)
    grid -= np.where(np.isnan(stalls), np.nan_to_num(job.stage_norm(stalls)), 0)
    excess = _excess(job, grid, usual_idle(job, grid, differs_by_stage=True))
    if not (blamed := _worst_ranks(job, excess)).any():
        return None
    # Slow hosts that wait for each other take turns at idling, so some may show little. Their launches give them away.
    slowness = launch_slowness(job)
    if is_slow_cpu := bool((slowness[blamed] > SLOW_HOST_RATIO).any()):
        blamed |= slowness - 1 > (np.nanmax(slowness[blamed]) - 1) / 2
    saving = _longest_first(job, timeline.other_idle, excess, blamed)
    evidence = _host_evidence(job, saving, blamed)
    if is_slow_cpu:
        evidence.append(sentence("slow_launches", slowness=np.nanmax(slowness[blamed])))
    if not len(job.launches.event):
        saving = np.minimum(saving, timeline.other_idle - idle_of_a_healthy_host(job, blamed))
    return replace(_suspect(job, api.CAUSE_KIND_HOST, "host", excess, blamed, saving), evidence=evidence)


def _grid(job: Job, idle: Values, is_known: Flags) -> Values:
    return np.where(is_known[:, None], job.per_iteration(idle), np.nan)


def _same_segment(job: Job) -> Ids:
    """Per event: a number that it shares with the same event of its stage's other ranks and iterations."""
    return job.peers.position[job.timeline.op] * 4 + job.timeline.event_type


def _excess(job: Job, grid: Values, usual: Values, *, is_noisy: bool = True) -> _Excess:
    """A rank loses time if it idles a little longer throughout, or far longer in some iteration."""
    excess, has_usual = np.nan_to_num(grid - usual), np.nan_to_num(usual)
    deviation = job.norm(np.where(grid <= _STAGE_IDLE_RATIO * usual, np.abs(excess), np.nan), job.peers.stage)
    sigma = np.fmax(MAD_TO_SIGMA * deviation, _HOST_JITTER_RATIO * has_usual) * is_noisy
    is_steady = excess.sum(axis=1) > _STEADY_SIGMAS * np.sqrt(np.square(sigma).sum(axis=1))
    is_steady &= (excess > 0).sum(axis=1) >= _STEADY_SHARE * grid.shape[1]
    stands_out = excess > np.maximum(LEAST_EXCESS_RATIO * job.duration / grid.shape[1], _OUTLIER_SIGMAS * sigma)
    return _Excess(grid, usual, np.where(is_steady[:, None] | stands_out, excess, 0).sum(axis=1))


def _worst_ranks(job: Job, excess: _Excess) -> Flags:
    # Ranks that each pause in another iteration cost their sum.
    is_costly = excess.lost.sum() > _LEAST_LOST_RATIO * job.duration
    return np.asarray(is_costly & (excess.lost > _SHARE_OF_WORST * excess.lost.max()))


def _suspect(
    job: Job, kind: api.CauseKind.ValueType, name: str, excess: _Excess, blamed: Flags, saving: Values
) -> Suspect:
    ranks, grids = job.members.ranks[blamed].tolist(), (excess.idle, np.fmin(excess.usual, excess.idle))
    observed, expected = (job.per_step(np.nan_to_num(each[blamed]).sum(axis=1).mean()) for each in grids)
    # A mended host is like its peers, whose launches then set the pace.
    launching = np.where(blamed[job.timeline.member[job.launches.event]], job.launches.work, 0)
    summary = sentence(name, ranks=ranks, observed_ns=observed, expected_ns=expected)
    return Suspect(kind, ranks, Saving(local=saving, launching=launching), summary, observed, expected)


def _longest_first(job: Job, idle: Values, excess: _Excess, blamed: Flags) -> Values:
    """Takes each cell's excess from the segments that are longer than the same ones on other ranks."""
    spare = np.where(blamed[:, None], np.fmax(excess.idle - excess.usual, 0), 0)
    same = _same_segment(job)
    usual = group_median(same, np.where(blamed[job.timeline.member], np.nan, idle))[same]
    unusual = np.maximum(idle - np.where(np.isnan(usual), group_median(same, idle)[same], usual), 0)
    taken = job.share_out(unusual, np.minimum(ratio(spare, job.per_iteration(unusual)), 1))
    rest = idle - taken
    return taken + job.share_out(rest, np.minimum(ratio(spare - job.per_iteration(taken), job.per_iteration(rest)), 1))


def _host_evidence(job: Job, saving: Values, blamed: Flags) -> list[Sentence]:
    if not job.members.has_host_spans[blamed].all():
        return [sentence("no_host_spans")]
    worst = int(saving.argmax())
    if saving[worst] < saving[job.cell == job.cell[worst]].sum() / 2:
        return [sentence("many_gaps")]
    op_type = job.ops.op_types[job.ops.op_type[job.timeline.op[worst]]]
    return [sentence("one_gap", longest_ns=job.timeline.other_idle[worst], op_type=op_type)]
