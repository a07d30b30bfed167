"""Ranks whose device idles while the host fetches data or collects garbage."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from npuscope.model.arrays import (
    Values,
    group_ids,
    group_median,
    group_min,
    group_sum,
    ratio,
)
from npuscope.model.job import Job
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.evidence.idle_time import (
    IdleExcess,
    begin_lateness,
    excess_by_segment,
    idle_excess,
    idle_grid,
    idle_suspect,
    same_segment,
    usual_idle,
    worst_ranks,
)
from npuscope_tuner.diagnosis.prose import sentence
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect

_WORST_STALL = """
SELECT rank, step, duration_ns AS longest_ns FROM stalls
WHERE kind = $kind AND rank IN (SELECT unnest($ranks)) AND step IN (SELECT unnest($steps))
ORDER BY duration_ns DESC, rank, step LIMIT 1
"""
_STALL_TOTALS = """
SELECT rank, sum(duration_ns) FROM stalls WHERE kind = $kind AND step IN (SELECT unnest($steps)) GROUP BY rank
"""
_FIRST_STALLS = """
SELECT rank, sum(duration_ns) FROM stalls JOIN (SELECT unnest($ranks) AS rank, unnest($begins) AS begin_ns) USING (rank)
WHERE kind = $kind AND start_ns + duration_ns <= begin_ns GROUP BY rank
"""
STALL_KINDS = {"dataloader": api.CAUSE_KIND_DATALOADER, "gc": api.CAUSE_KIND_GC}


def stall_suspect(job: Job, name: str, after_stalls: IdleExcess, stalled: Values) -> Suspect | None:
    """A stall that queued kernels hide still uses up the host's lead, and the device idles later instead."""
    idle, excess = (
        (job.timeline.gc, _gc_idle(job)) if name == "gc" else (job.timeline.dataloader, _dataloader_idle(job))
    )
    lost_later = np.minimum(after_stalls.lost, stalled)
    lost_at_first = _lost_before_first_kernel(job, name)
    if not (blamed := worst_ranks(job, replace(excess, lost=excess.lost + lost_later + lost_at_first))).any():
        return None
    saving = excess_by_segment(job, idle, excess, blamed)
    later = excess_by_segment(job, job.timeline.other_idle, after_stalls, blamed & (lost_later > 0))
    if not len(job.launches.event):
        # The replay cannot follow the hosts, so the stall's own length must limit what it is blamed for.
        hidden = np.maximum(stalled - group_sum(job.timeline.member, saving), 0)
        later *= np.minimum(ratio(hidden, group_sum(job.timeline.member, later)), 1)[job.timeline.member]
    saving += later
    excess = replace(excess, idle=np.column_stack([excess.idle[:, 0] + lost_at_first, excess.idle[:, 1:]]))
    suspect = idle_suspect(job, STALL_KINDS[name], name, excess, blamed, saving)
    worst = job.run.rows(_WORST_STALL, {"kind": name, "ranks": suspect.ranks, "steps": list(job.steps)})
    return replace(suspect, evidence=[sentence("worst_stall", **row._asdict()) for row in worst])


def extra_stall_time(job: Job, name: str, other: IdleExcess) -> Values:
    """Per member: how much longer its host stalls than the median one, whether or not the device idles meanwhile."""
    if not other.lost.any():
        return other.lost
    own = _by_member(job, job.run.rows(_STALL_TOTALS, {"kind": name, "steps": list(job.steps)}))
    extra = own - group_median(job.peers.stage, own)[job.peers.stage]
    return np.where(extra > np.maximum(LEAST_EXCESS_RATIO * job.duration, own / 2), extra, 0)


def _dataloader_idle(job: Job) -> IdleExcess:
    grid = idle_grid(job, job.timeline.dataloader, job.members.has_host_spans)
    return idle_excess(job, grid, usual_idle(job, grid, differs_by_stage=False))


def _gc_idle(job: Job) -> IdleExcess:
    timeline, grid = job.timeline, idle_grid(job, job.timeline.gc, job.members.has_host_spans)
    # A pause holds nobody up only if the whole stage takes it at the same event.
    together = group_ids(same_segment(job), job.peers.iteration[timeline.op])
    shared = job.per_iteration(group_min(together, timeline.gc)[together])
    return idle_excess(job, grid, np.fmin(usual_idle(job, grid, differs_by_stage=False), shared), is_noisy=False)


def _lost_before_first_kernel(job: Job, name: str) -> Values:
    """Per member. Without step markers a timeline begins with its first kernel, but a stall before it shows too."""
    lateness = begin_lateness(job)
    if job.window_ratio < 1 or not (lateness > LEAST_EXCESS_RATIO * job.duration).any():
        return np.zeros(len(job.members))
    begins_ns = job.members.origin_ns + job.ops.begin.astype(np.int64)
    parameters = {"kind": name, "ranks": job.members.ranks.tolist(), "begins": begins_ns.tolist()}
    own = _by_member(job, job.run.rows(_FIRST_STALLS, parameters))
    return np.maximum(np.minimum(own - group_median(job.peers.stage, own)[job.peers.stage], lateness), 0)


def _by_member(job: Job, rows: Sequence[tuple[int, int]]) -> Values:
    of_rank = dict(rows)
    return np.array([of_rank.get(rank, 0) for rank in job.members.ranks.tolist()], np.float64)
