"""Ranks whose device idles longer than their peers': for data, for garbage collection, or for the host."""

import numpy as np

from npuscope.model.arrays import (
    Flags,
    Ids,
    Values,
    group_ids,
    group_mean,
    group_median,
    group_min,
    ratio,
    robust_sigma,
)
from npuscope.model.job import Job
from npuscope.model.replay.replayer import Saving
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.prose import Sentence, sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, QUICK_SHARE, Suspect

_WORST_STALL = """
SELECT rank, step, duration_ns AS longest_ns FROM stalls
WHERE kind = $kind AND rank IN (SELECT unnest($ranks)) AND step IN (SELECT unnest($steps))
ORDER BY duration_ns DESC, rank, step LIMIT 1
"""
_OUTLIER_SIGMAS = 5
# No stage's program explains more than this multiple of the job's usual idle time.
_STAGE_IDLE_RATIO = 3
# Healthy hosts differ by up to this share of their idle time.
_HOST_JITTER_RATIO = 0.25
# A rank is named with the worst one only if it loses at least this share of what that one does.
_SHARE_OF_WORST = 0.25


def idle_suspects(job: Job) -> list[Suspect]:
    timeline, ops = job.timeline, job.ops
    found = [
        _excess_idle(job, api.CAUSE_KIND_DATALOADER, "dataloader", timeline.dataloader, ops.has_host_spans),
        _excess_idle(job, api.CAUSE_KIND_GC, "gc", timeline.gc, ops.has_host_spans),
        _excess_idle(job, api.CAUSE_KIND_HOST, "host", timeline.other_idle, ops.has_compute),
    ]
    return [suspect for suspect in found if suspect]


def usual_idle(job: Job, grid: Values, *, differs_by_stage: bool) -> Values:
    """Launch gaps depend on a stage's program. A stall does not: if only one stage has it, the others wait for that."""
    alone_in_stage = (np.bincount(job.peers.stage)[job.peers.stage] == 1)[:, None]
    of_job, of_stage = _norm(grid, np.zeros_like(job.peers.stage)), _norm(grid, job.peers.stage)
    if not differs_by_stage:
        return np.fmin(of_job, of_stage)
    return np.where(alone_in_stage | (of_stage > _STAGE_IDLE_RATIO * of_job), of_job, of_stage)


def _norm(grid: Values, pools: Ids) -> Values:
    """The median of each pool and iteration, unless a fair share idles far less: then most of the pool is stalled."""
    like, idle = (pools[:, None] * grid.shape[1] + np.arange(grid.shape[1])).ravel(), grid.ravel()
    median = group_median(like, idle)
    is_quick = _STAGE_IDLE_RATIO * idle < median[like]
    are_enough = group_mean(like, np.where(np.isnan(idle), np.nan, is_quick)) > QUICK_SHARE
    norm: Values = np.where(are_enough, group_median(like, np.where(is_quick, idle, np.nan)), median)[like]
    return norm.reshape(grid.shape)


def _excess_idle(job: Job, kind: api.CauseKind.ValueType, name: str, idle: Values, is_known: Flags) -> Suspect | None:
    grid = np.where(is_known[:, None], job.per_iteration(idle), np.nan)
    if kind == api.CAUSE_KIND_HOST:
        # On a rank without a host trace, this holds the stalls that are told apart on the others.
        stalls = np.where(
            job.ops.has_host_spans[:, None], job.per_iteration(job.timeline.dataloader + job.timeline.gc), np.nan
        )
        grid = grid - np.where(np.isnan(stalls), np.nan_to_num(job.stage_norm(stalls)), 0)
    usual = usual_idle(job, grid, differs_by_stage=kind == api.CAUSE_KIND_HOST)
    scatter = robust_sigma(np.where(grid <= _STAGE_IDLE_RATIO * usual, grid - usual, np.nan))
    if kind == api.CAUSE_KIND_GC:
        # A pause holds nobody up only if the whole stage takes it at the same event.
        timeline = job.timeline
        together = group_ids(
            job.peers.position[timeline.op], job.peers.iteration[timeline.op], timeline.event_type.astype(np.int64)
        )
        usual, scatter = np.fmin(usual, job.per_iteration(group_min(together, idle)[together])), 0
    excess = np.nan_to_num(grid - usual)
    least = max(LEAST_EXCESS_RATIO * job.duration / grid.shape[1], _OUTLIER_SIGMAS * scatter)
    lost = np.where(excess > np.fmax(least, _HOST_JITTER_RATIO * usual), excess, 0).sum(axis=1)
    blamed = lost > _SHARE_OF_WORST * lost.max()
    if not blamed.any():
        return None
    saving = _longest_first(job, idle, np.where(blamed[:, None], np.maximum(excess, 0), 0))
    ranks = job.ops.ranks[blamed].tolist()
    observed, expected = (job.per_step(each[blamed].sum(axis=1).mean()) for each in (grid, np.fmin(usual, grid)))
    return Suspect(
        kind,
        ranks,
        Saving(local=saving),
        sentence(name, ranks=ranks, observed_ns=observed, expected_ns=expected),
        observed,
        expected,
        evidence=_host_evidence(job, saving, blamed) if kind == api.CAUSE_KIND_HOST else _worst_stall(job, name, ranks),
    )


def _longest_first(job: Job, idle: Values, excess: Values) -> Values:
    """Takes each cell's excess from the segments that are longer than the same ones on other ranks."""
    timeline = job.timeline
    like = job.peers.position[timeline.op] * 4 + timeline.event_type
    unusual = np.maximum(idle - group_median(like, idle)[like], 0)
    taken = job.share_out(unusual, np.minimum(ratio(excess, job.per_iteration(unusual)), 1))
    rest = idle - taken
    return taken + job.share_out(rest, np.minimum(ratio(excess - job.per_iteration(taken), job.per_iteration(rest)), 1))


def _worst_stall(job: Job, kind: str, ranks: list[int]) -> list[Sentence]:
    worst = job.run.rows(_WORST_STALL, {"kind": kind, "ranks": ranks, "steps": list(job.steps)})
    return [sentence("worst_stall", **row._asdict()) for row in worst]


def _host_evidence(job: Job, saving: Values, blamed: Flags) -> list[Sentence]:
    if not job.ops.has_host_spans[blamed].all():
        return [sentence("no_host_spans")]
    worst = int(saving.argmax())
    if saving[worst] < saving[job.cell == job.cell[worst]].sum() / 2:
        return [sentence("many_gaps")]
    op_type = job.ops.op_types[job.ops.op_type[job.timeline.op[worst]]]
    return [sentence("one_gap", longest_ns=job.timeline.other_idle[worst], op_type=op_type)]
