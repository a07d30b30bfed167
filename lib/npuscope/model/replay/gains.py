"""Turns what a remedy saves each rank into what the job's step would gain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from npuscope.model.arrays import Ids, Values, group_min, group_sum, ratio
from npuscope.model.job import Job, job_of
from npuscope.model.replay.replayer import Saving, replayer_of
from npuscope.model.replay.sources import Source
from npuscope.model.stages import rank_stages
from npuscope.model.steps.grids import Grid, Steps
from npuscope.model.timeline.events import ISSUE
from npuscope.store.run_data import RunData
from npuscope.v1.run_pb2 import Coverage


@dataclass(frozen=True, eq=False)
class Remedy:
    # What it would save each rank in each step, on its own. Only the rows of `checked_ranks` count.
    savings_ns: Grid
    checked_ranks: Sequence[int]
    source: Source


def replayable_job(run: RunData) -> Job | None:
    """The job, if a gain can pass through its collectives from any rank to any other."""
    steps, job = run.derived(Steps), job_of(run)
    if not job or not job.compares_ranks or job.has_broken_pipelines:
        return None
    return job if len(job.members) == len(steps.ranks_where(steps.exists)) else None


def price_remedies(run: RunData, remedies: Sequence[Remedy], job: Job | None) -> list[float]:
    """Each one's gain per step: by replay of the job, or without one from step totals."""
    savings = [_on_every_rank(run, remedy) for remedy in remedies]
    if job:
        cases = [[_placed(job, each, remedy.source)] for each, remedy in zip(savings, remedies, strict=True)]
        measured, *mended = replayer_of(run).durations([[], *cases])
        gains = [float(job.per_step(max(measured - each, 0))) for each in mended]
    else:
        gains = [_gain_from_totals(run.derived(Steps), each) for each in savings]
    if _most_ranks_may_be_unseen(run):
        return [min(gain, _sure_gain(run.derived(Steps), each)) for gain, each in zip(gains, savings, strict=True)]
    return gains


def _on_every_rank(run: RunData, remedy: Remedy) -> Grid:
    """A rank that could not be checked saves what all checked ranks of its stage do, or else all of the job's."""
    steps = run.derived(Steps)
    is_checked = steps.of_ranks(remedy.checked_ranks)
    savings = np.where(is_checked, np.fmax(remedy.savings_ns, 0), np.nan)
    if (steps.exists & ~is_checked).any():
        stage = np.array([run.derived(rank_stages).get(rank, -1) for rank in run.ranks]) + 1
        least = np.full((stage.max() + 1, steps.shape[1]), np.nan)
        np.fmin.at(least, stage, savings)
        least = np.where(np.isnan(least), np.fmin.reduce(savings), least)
        savings = np.where(is_checked, savings, least[stage])
    return np.where(steps.exists, np.nan_to_num(savings), 0)


def _placed(job: Job, savings: Grid, source: Source) -> Saving:
    """Spreads each rank's savings over the source's times: within their own step as far as those reach."""
    run, timeline = job.run, job.timeline
    wanted = savings[np.searchsorted(run.ranks, job.members.ranks)][:, np.searchsorted(run.steps, job.steps)]
    wanted = wanted * job.window_ratio
    op = np.arange(len(job.ops)) if source.is_transfer else timeline.op
    member, taken = job.ops.member[op], np.zeros(len(op))
    for times in source.times:
        available = times(job)
        if job.has_steps:
            taken += _share(member * wanted.shape[1] + job.ops.step[op], wanted.ravel(), available, taken)
        # A pause between two steps may count for one of them here and for the other in the rule's table.
        taken += _share(member, wanted.sum(axis=1), available, taken)
        if (group_sum(member, taken) >= 0.99 * wanted.sum(axis=1)).all():
            break
    if source.is_transfer:
        return Saving(transfer=taken)
    is_quicker = (wanted.sum(axis=1) > 0)[timeline.member[job.launches.event]] & source.speeds_up_host
    launching = np.where(is_quicker, job.launches.work, 0)
    return Saving(local=taken, launching=launching, unprofiled=_saved_by_unprofiled(job, taken))


def _share(cell: Ids, wanted: Values, available: Values, taken: Values) -> Values:
    """Per row: what to take on top of `taken`, so that each cell has given what is wanted of it, if it can."""
    left = np.maximum(available - taken, 0)
    lacking = np.maximum(wanted - group_sum(cell, taken, len(wanted)), 0)
    return np.asarray(left * np.minimum(ratio(lacking, group_sum(cell, left, len(wanted))), 1)[cell])


def _saved_by_unprofiled(job: Job, local: Values) -> Values:
    """An unprofiled rank runs the same code, so on its way to a collective it saves what all captured members do."""
    unprofiled, timeline = job.unprofiled, job.timeline
    issues = np.flatnonzero(timeline.event_type == ISSUE)
    instance = job.instances.instance[timeline.op[issues]]
    least = group_min(instance, timeline.lead_up(local)[issues], job.instances.count)[unprofiled.instance]
    return np.where(np.isfinite(least), np.minimum(least, np.maximum(unprofiled.arrival - unprofiled.left, 0)), 0)


def _gain_from_totals(steps: Steps, savings: Grid) -> float:
    """Ranks move in step, so the job gains the least that a rank can give: its saving, plus what it now waits.

    If the first of two ranks saves 30 ms, and the second waits 10 ms for it, the job gains 10.
    """
    waited = np.nan_to_num(steps.exposed_communication_ns)
    # A rank that is not known to communicate holds no other up, and waits for none.
    is_coupled = (steps.communication_ns > 0) & ~np.isnan(steps.exposed_communication_ns)
    slack = waited - np.min(waited, axis=0, where=is_coupled, initial=np.finfo(float).max)
    gains = np.minimum(np.min(savings + slack, axis=0, where=is_coupled, initial=np.inf), savings.max(axis=0))
    return _mean_over_steps(steps, gains, savings)


def _most_ranks_may_be_unseen(run: RunData) -> bool:
    """With only a few missing, exposed communication is mostly transfer and pipeline bubbles, not waiting for those."""
    coverage = run.coverage
    return coverage.size_source == Coverage.SIZE_SOURCE_UNKNOWN or len(coverage.missing_ranks) >= len(coverage.ranks)


def _sure_gain(steps: Steps, savings: Grid) -> float:
    """All may be waiting for an unseen rank. Then only what every rank saves counts, or what outlasts any wait."""
    by_all = np.min(savings, axis=0, where=steps.exists, initial=np.finfo(float).max)
    beyond_any_wait = (savings - np.nan_to_num(steps.exposed_communication_ns)).max(axis=0)
    return _mean_over_steps(steps, np.maximum(by_all, beyond_any_wait), savings)


def _mean_over_steps(steps: Steps, gains: Values, savings: Grid) -> float:
    """Over the steps of the ranks that save anything."""
    counts = steps.exists[savings.any(axis=1)].any(axis=0)
    return float(gains[counts].mean()) if counts.any() else 0.0
