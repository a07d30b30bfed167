"""Prices the suspects by replay, and drops those that cost no more than noise does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import group_mean, group_median, ratio
from npuscope.model.job import Job
from npuscope.model.replay.balance import even_out_stages, even_out_work, stage_compute
from npuscope.model.replay.replayer import Saving, replayer_of
from npuscope.model.topology.hosts import runs_on_cpus
from npuscope.v1.diagnosis_pb2 import Replay
from npuscope_tuner.diagnosis.evidence.idle_time import usual_idle
from npuscope_tuner.diagnosis.suspects.suspect import LEAST_EXCESS_RATIO, Suspect, most_saved_on_a_rank

# A cause must cost this share of the job without any suspect, and this share of the job as it ran.
_LEAST_SHARE_OF_MENDED = 0.035
_LEAST_SHARE_OF_MEASURED = 0.025
_LEAST_SHARE_LIKE_NOISE = 0.045
_LEAST_SHARE_ON_CPUS = 0.1


@dataclass(frozen=True)
class Priced:
    suspect: Suspect
    # Per step: the gain from fixing it alone, and from fixing it after all the others.
    gain_ns: int
    last_gain_ns: int
    # False for a faulty device that is reported although it costs little.
    is_costly: bool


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
    *durations, ideal = replayer_of(job.run).durations([*cases, [_ideal(job)]])
    duration = dict(zip(choices, durations, strict=True))
    replayed, mended = duration[frozenset()], duration[everyone]
    gains = [
        (replayed - duration[frozenset([each])], duration[everyone - {each}] - mended) for each in sorted(everyone)
    ]
    least = max(_LEAST_SHARE_OF_MENDED * mended, _LEAST_SHARE_OF_MEASURED * replayed)
    if runs_on_cpus(job.run):
        # Processes that share cores disturb each other, so a small or hidden cause there is mere noise.
        gains = [(gain, gain) for gain, _ in gains]
        least = max(_LEAST_SHARE_ON_CPUS * replayed, max(gains, default=(0, 0))[0] / 2)
    priced = []
    for suspect, (gain, last_gain) in zip(suspects, gains, strict=True):
        is_lost = job.has_broken_pipelines and max(gain, last_gain) < least
        gain_alone = most_saved_on_a_rank(job, suspect.saving) if is_lost else max(gain, 0)
        is_costly = max(gain_alone, last_gain) >= least
        if suspect.is_like_noise:
            is_costly &= max(gain_alone, last_gain / 2) >= _LEAST_SHARE_LIKE_NOISE * replayed
        if is_costly or suspect.is_faulty:
            priced.append(Priced(suspect, job.per_step(gain_alone), job.per_step(last_gain), is_costly))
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
