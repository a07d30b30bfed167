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
from npuscope.model.timeline.events import BEGIN, FINISH
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.host_speeds import (
    SLOW_HOST_RATIO,
    extra_host_time,
    idle_of_a_healthy_host,
    launch_slowness,
)
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, QUICK_SHARE, Suspect

_WORST_STALL = """
SELECT rank, step, duration_ns AS longest_ns FROM stalls
WHERE kind = $kind AND rank IN (SELECT unnest($ranks)) AND step IN (SELECT unnest($steps))
ORDER BY duration_ns DESC, rank, step LIMIT 1
"""
_STALL_TOTALS = """
SELECT rank, sum(duration_ns) FROM stalls WHERE kind = $kind AND step IN (SELECT unnest($steps)) GROUP BY rank
"""
_STALL_KINDS = {"dataloader": api.CAUSE_KIND_DATALOADER, "gc": api.CAUSE_KIND_GC}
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
# The least extra time on its host, as a share of the job, for which a rank is named.
_LEAST_HOST_RATIO = 0.035


@dataclass(frozen=True, eq=False)
class _Excess:
    # Members by iterations.
    idle: Values
    usual: Values
    # Per member: its idle time beyond the usual, in the iterations where that stands out.
    lost: Values


def idle_suspects(job: Job) -> list[Suspect]:
    timeline, other = job.timeline, _other_idle(job)
    # A rank whose host does no more than its peers' is not at fault for its idle time: where all hosts can barely keep
    # up, that goes to whichever is behind. If a stall put it behind, it is the stall's.
    extra, stalled = extra_host_time(job), {name: _extra_stall_time(job, name, other) for name in _STALL_KINDS}
    is_excused = (extra < _LEAST_HOST_RATIO * job.duration) | (sum(stalled.values()) > np.fmin(extra, other.lost) / 2)
    after_stalls = replace(other, lost=np.where(is_excused, other.lost, 0))
    kinds = (("dataloader", timeline.dataloader, _dataloader_idle(job)), ("gc", timeline.gc, _gc_idle(job)))
    found = (_stall_suspect(job, name, idle, excess, after_stalls, stalled[name]) for name, idle, excess in kinds)
    stalls = [each for each in found if each]
    if not (host := _host_suspect(job, replace(other, lost=np.where(is_excused, 0, other.lost)))):
        return stalls
    # A slow CPU fetches data and collects garbage slowly too.
    same_fault = [each for each in stalls if set(each.ranks) <= set(host.ranks)]
    host = replace(host, saving=sum((each.saving for each in same_fault), host.saving))
    return [*(each for each in stalls if each not in same_fault), host]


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


def _dataloader_idle(job: Job) -> _Excess:
    grid = _grid(job, job.timeline.dataloader, job.members.has_host_spans)
    return _excess(job, grid, usual_idle(job, grid, differs_by_stage=False))


def _gc_idle(job: Job) -> _Excess:
    timeline, grid = job.timeline, _grid(job, job.timeline.gc, job.members.has_host_spans)
    # A pause holds nobody up only if the whole stage takes it at the same event.
    together = group_ids(_same_segment(job), job.peers.iteration[timeline.op])
    shared = job.per_iteration(group_min(together, timeline.gc)[together])
    return _excess(job, grid, np.fmin(usual_idle(job, grid, differs_by_stage=False), shared), is_noisy=False)


def _stall_suspect(
    job: Job, name: str, idle: Values, excess: _Excess, after_stalls: _Excess, stalled: Values
) -> Suspect | None:
    """A stall that queued kernels hide still uses up the host's lead, and the device idles later instead."""
    lost_later = np.minimum(after_stalls.lost, stalled)
    if not (blamed := _worst_ranks(job, replace(excess, lost=excess.lost + lost_later))).any():
        return None
    saving = _longest_first(job, idle, excess, blamed)
    saving += _longest_first(job, job.timeline.other_idle, after_stalls, blamed & (lost_later > 0))
    suspect = _suspect(job, _STALL_KINDS[name], name, excess, blamed, saving)
    worst = job.run.rows(_WORST_STALL, {"kind": name, "ranks": suspect.ranks, "steps": list(job.steps)})
    return replace(suspect, evidence=[sentence("worst_stall", **row._asdict()) for row in worst])


def _extra_stall_time(job: Job, name: str, other: _Excess) -> Values:
    """Per member: how much longer its host stalls than the median one, whether or not the device idles meanwhile."""
    if not other.lost.any():
        return other.lost
    totals = dict(job.run.rows(_STALL_TOTALS, {"kind": name, "steps": list(job.steps)}))
    own = np.array([totals.get(rank, 0) for rank in job.members.ranks.tolist()], np.float64)
    extra = own - group_median(job.peers.stage, own)[job.peers.stage]
    return np.where(extra > np.maximum(LEAST_EXCESS_RATIO * job.duration, own / 2), extra, 0)


def _other_idle(job: Job) -> _Excess:
    timeline = job.timeline
    # On a rank without a host trace, its other idle time holds the stalls that are told apart on the others.
    stalls = _grid(job, timeline.dataloader + timeline.gc, job.members.has_host_spans)
    grid = _grid(job, timeline.other_idle, job.members.has_compute)
    grid -= np.where(np.isnan(stalls), np.nan_to_num(job.stage_norm(stalls)), 0)
    return _excess(job, grid, usual_idle(job, grid, differs_by_stage=True))


def _host_suspect(job: Job, excess: _Excess) -> Suspect | None:
    timeline = job.timeline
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
    is_finish = timeline.event_type == FINISH
    tail = timeline.other_idle[is_finish]
    usual_tail = group_median(job.peers.stage, np.where(blamed, np.nan, tail))[job.peers.stage]
    saving[is_finish] = np.where(blamed, np.fmax(tail - usual_tail, 0), 0)
    suspect = _suspect(job, api.CAUSE_KIND_HOST, "host", excess, blamed, saving)
    # A host that keeps up prefetches weights as early as its peers do.
    prefetches = blamed[job.ops.member] & job.overlap.is_async & job.ops.has_type("allGather")
    with_prefetches = suspect.saving + Saving(issue=np.where(prefetches, job.duration, 0))
    return replace(suspect, saving=with_prefetches, evidence=evidence, is_like_noise=not is_slow_cpu)


def _grid(job: Job, idle: Values, is_known: Flags) -> Values:
    return np.where(is_known[:, None] & job.is_comparable, job.per_iteration(idle), np.nan)


def _same_segment(job: Job) -> Ids:
    """Per event: a number that it shares with the same event of its stage's other ranks and iterations."""
    return job.peers.position[job.timeline.op] * 4 + job.timeline.event_type


def _excess(job: Job, grid: Values, usual: Values, *, is_noisy: bool = True) -> _Excess:
    """A rank loses time if it idles a little longer throughout, or far longer in some iteration."""
    excess, has_usual = np.nan_to_num(grid - usual), np.nan_to_num(usual)
    deviation = job.norm(np.where(grid <= _STAGE_IDLE_RATIO * usual, np.abs(excess), np.nan), job.peers.stage)
    sigma = np.fmax(MAD_TO_SIGMA * deviation, _HOST_JITTER_RATIO * has_usual) * is_noisy
    is_steady = excess.sum(axis=1) > _STEADY_SIGMAS * np.sqrt(np.square(sigma).sum(axis=1))
    weight = has_usual + 1
    is_steady &= (weight * (excess > 0)).sum(axis=1) >= _STEADY_SHARE * weight.sum(axis=1)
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
    # What delays a rank in each iteration has delayed it in the first too, before its capture's first kernel.
    begins = job.instances.clocks.aligned(np.arange(len(blamed)), job.ops.begin)
    lateness = begins - group_median(job.peers.stage, np.where(blamed, np.nan, begins))[job.peers.stage]
    most = np.fmax(excess.idle - excess.usual, 0).max(axis=1)
    saving = saving.copy()
    saving[job.timeline.event_type == BEGIN] = np.where(blamed, np.clip(np.nan_to_num(lateness), 0, most), 0)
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
