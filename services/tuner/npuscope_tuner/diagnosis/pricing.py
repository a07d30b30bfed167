"""Prices the suspects by replay, and drops those that cost no more than noise does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import group_mean, group_median, ratio
from npuscope.model.job import Job
from npuscope.model.replay.balance import even_out_stages, even_out_work, stage_compute
from npuscope.model.replay.replayer import Replayer, Saving
from npuscope.v1.diagnosis_pb2 import Replay
from npuscope_tuner.diagnosis.suspects.idle import usual_idle
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect

# A cause must cost this share of the job without any suspect, and this share of the job as it ran.
_LEAST_SHARE_OF_MENDED = 0.035
_LEAST_SHARE_OF_MEASURED = 0.025


@dataclass(frozen=True)
class Priced:
    suspect: Suspect
    # Per step: the gain from fixing it alone, and from fixing it after all the others.
    gain_ns: int
    last_gain_ns: int


def price(job: Job, suspects: Sequence[Suspect]) -> tuple[list[Priced], Replay]:
    """One fault can hide another, so a suspect counts if it matters either first or last."""
    everyone = frozenset(range(len(suspects)))
    choices = list(
        {
            frozenset[int](),
            everyone,
            *(frozenset([each]) for each in everyone),
            *(everyone - {each} for each in everyone),
        }
    )
    savings = [_with_unprofiled_peers(job, suspect.saving) for suspect in suspects]
    cases = [[savings[each] for each in sorted(choice)] for choice in choices]
    *durations, ideal = Replayer(job).durations([*cases, [_ideal(job)]])
    duration = dict(zip(choices, durations, strict=True))
    replayed, mended = duration[frozenset()], duration[everyone]
    least = max(_LEAST_SHARE_OF_MENDED * mended, _LEAST_SHARE_OF_MEASURED * replayed)
    priced = []
    for each, suspect in enumerate(suspects):
        gain, last_gain = replayed - duration[frozenset([each])], duration[everyone - {each}] - mended
        if job.has_broken_pipelines and max(gain, last_gain) < least:
            gain = _own_saving(job, suspect)
        if max(gain, last_gain) >= least:
            priced.append(Priced(suspect, job.per_step(max(gain, 0)), job.per_step(last_gain)))
    replay = Replay(
        measured_step_ns=job.per_step(job.duration),
        replayed_step_ns=job.per_step(replayed),
        ideal_step_ns=job.per_step(ideal),
        error_ratio=abs(replayed - job.duration) / max(job.duration, 1),
        slowdown=replayed / max(ideal, 1),
    )
    return sorted(priced, key=lambda cause: (-cause.gain_ns, -cause.last_gain_ns)), replay


def _with_unprofiled_peers(job: Job, saving: Saving) -> Saving:
    """An unprofiled rank is taken to be like most of its stage, so a fix for most of those is one for it too."""
    unprofiled = job.unprofiled
    if not (len(unprofiled.rank) and isinstance(saving.local, np.ndarray)):
        return saving
    gains = job.per_iteration(saving.local).sum(axis=1) > LEAST_EXCESS_RATIO * job.duration
    is_mended = np.isin(unprofiled.stage, np.flatnonzero(group_mean(job.peers.stage, 1.0 * gains) > 0.5))
    # The stage's captured ranks then set the pace.
    return saving + Saving(unprofiled=np.where(is_mended, unprofiled.due - unprofiled.left, 0))


def _own_saving(job: Job, suspect: Suspect) -> float:
    """The most that it can win: all that it saves on one rank."""
    return float(job.per_iteration(suspect.saving.local + np.zeros(len(job.timeline.member))).sum(axis=1).max())


def _ideal(job: Job) -> Saving:
    """Like work takes equally long everywhere: the mean for compute, and the median for transfers and idle time."""
    timeline, position = job.timeline, job.peers.position
    compute = even_out_work(job, timeline.compute, tolerance=0)
    totals = stage_compute(job, compute)
    known = totals[~np.isnan(totals)]
    compute = even_out_stages(job, compute, np.full(len(totals), known.mean() if len(known) else np.nan))
    idle = timeline.local - timeline.compute
    grid = job.per_iteration(idle)
    spare_idle = job.share_out(idle, np.maximum(1 - ratio(usual_idle(job, grid, differs_by_stage=True), grid, 1), 0))
    return Saving(
        local=timeline.compute - compute + spare_idle,
        transfer=job.transfer - group_median(position, job.transfer)[position],
        unprofiled=job.unprofiled.arrival - job.unprofiled.due,
    )
