"""Turns what a remedy saves each rank into what the job's step would gain."""

from collections.abc import Sequence

import numpy as np

from npuscope.model.pipeline import has_transfers
from npuscope.model.steps.grids import Grid, Mask, Steps
from npuscope.store.run_data import RunData
from npuscope.v1.advisor_pb2 import SEVERITY_HIGH, SEVERITY_INFO, SEVERITY_LOW, SEVERITY_MEDIUM, Severity
from npuscope.v1.run_pb2 import Coverage

_SEVERITIES = ((0.10, SEVERITY_HIGH), (0.03, SEVERITY_MEDIUM), (0.01, SEVERITY_LOW))
_SHARED_RATIO = 0.75
_OTHER_STAGE_FACTOR = 1.1


def job_gain_ns(run: RunData, savings_ns: Grid, checked_ranks: Sequence[int], ranks: Sequence[int]) -> float:
    """The mean gain over the steps that `ranks` have.

    Ranks move in step, so the job gains only what every rank can give: its own saving, plus the time that it now
    waits. A rank's wait is the exposed communication that it has beyond the rank with the least.
    """
    steps = run.derived(Steps)
    checked = steps.of_ranks(checked_ranks)
    savings = np.where(checked, np.maximum(np.nan_to_num(savings_ns), 0), 0)
    shared = np.where(checked.any(axis=0), np.min(savings, axis=0, where=checked, initial=np.inf), 0)
    savings = np.where(checked | ~steps.exists, savings, _saved_by_like_ranks(steps, savings, checked, shared))
    exposed = steps.exposed_communication_ns
    is_coupled = (steps.communication_ns > 0) & ~np.isnan(exposed)
    waits = np.nan_to_num(exposed) - np.min(exposed, axis=0, where=is_coupled, initial=np.finfo(float).max)
    gains = np.minimum(np.min(savings + waits, axis=0, where=is_coupled, initial=np.inf), savings.max(axis=0))
    if _most_ranks_may_be_unseen(run):
        # All may be waiting for an unseen rank. It runs the same code, so it saves what every seen rank does.
        beyond_any_wait = np.where(checked, savings - np.nan_to_num(exposed), 0).max(axis=0)
        gains = np.minimum(gains, np.maximum(shared, beyond_any_wait))
    has_step = steps.of_ranks(ranks).any(axis=0)
    mean_gain = float(gains[has_step].mean()) if has_step.any() else 0.0
    return min(mean_gain, steps.mean(steps.length_ns, run.ranks))


def _saved_by_like_ranks(steps: Steps, savings: Grid, checked: Mask, otherwise: Grid) -> Grid:
    """What every checked rank saves that computes about as long, and so runs the same stage."""
    computing = steps.rank_means(steps.computing_ns).ravel()
    ordered = np.sort(computing)
    stage = np.searchsorted(ordered[1:][ordered[1:] > _OTHER_STAGE_FACTOR * ordered[:-1]], computing, side="right")
    least = np.full((stage.max() + 1, steps.shape[1]), np.inf)
    np.minimum.at(least, stage, np.where(checked, savings, np.inf))
    return np.where(np.isinf(least), otherwise, least)[stage]


def counts_on_a_pipelines_waits(run: RunData, savings_ns: Grid, gain_ns: float) -> bool:
    """Whether much of the gain is other ranks' waiting, part of which a pipeline keeps however quick its stages are."""
    saved_by_all = run.derived(Steps).rank_means(np.nan_to_num(savings_ns)).min()
    return bool(max(saved_by_all, 0) < _SHARED_RATIO * gain_ns and run.derived(has_transfers))


def _most_ranks_may_be_unseen(run: RunData) -> bool:
    """With only a few missing, exposed communication is mostly transfer and pipeline bubbles, not waiting for those."""
    coverage = run.coverage
    return coverage.size_source == Coverage.SIZE_SOURCE_UNKNOWN or len(coverage.missing_ranks) >= len(coverage.ranks)


def severity_of(gain_ns: float, step_ns: float) -> Severity.ValueType:
    return next((level for share, level in _SEVERITIES if gain_ns >= share * step_ns > 0), SEVERITY_INFO)
