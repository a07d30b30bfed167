"""What each finding would win, and how that relates to the cost that it describes."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import duckdb
import numpy as np

from npuscope.model.pipeline import has_transfers
from npuscope.model.replay.gains import Remedy, price_remedies, replayable_job
from npuscope.model.steps.grids import Steps
from npuscope.store.run_data import RunData
from npuscope.v1.advisor_pb2 import SEVERITY_HIGH, SEVERITY_INFO, SEVERITY_LOW, SEVERITY_MEDIUM, Severity
from npuscope_advisor.framework.rule import Observation

logger = logging.getLogger(__name__)

_SEVERITIES = ((0.10, SEVERITY_HIGH), (0.03, SEVERITY_MEDIUM), (0.01, SEVERITY_LOW))
# A summary gives the ranks' mean. The gain may exceed that only where some rank is hit this many times harder.
_UNEVEN_FACTOR = 1.15


@dataclass(frozen=True)
class Price:
    """The times are per step."""

    gain_ns: float = 0
    # What the remedy saves the finding's ranks on average.
    saving_ns: float = 0
    # What it saves the rank that is hit hardest in each step.
    cost_ns: float = 0
    is_upper_bound: bool = False


def price_observations(run: RunData, found: Sequence[tuple[Observation, Sequence[int]]]) -> list[Price]:
    """Each observation comes with the ranks that its rule checked. One replay prices them all."""
    remedies = {
        place: Remedy(each.savings_ns, checked, each.source)
        for place, (each, checked) in enumerate(found)
        if each.savings_ns is not None and each.source and not each.is_symptom
    }
    try:
        job = replayable_job(run) if remedies else None
        gains = price_remedies(run, list(remedies.values()), job)
    except ArithmeticError, LookupError, ValueError, duckdb.DataError:
        # Data that misleads the model must not cost the findings.
        logger.debug("the replay of %s crashed", run.name, exc_info=True)
        job, gains = None, price_remedies(run, list(remedies.values()), None)
    gain_of = dict(zip(remedies, gains, strict=True))
    prices = [_bounded(run.derived(Steps), each, gain_of.get(place)) for place, (each, _) in enumerate(found)]
    if remedies and not job and run.derived(has_transfers):
        # Step totals cannot tell a wait for a late rank from the pipeline's filling and draining, which would remain.
        for place in remedies:
            is_of_some_ranks = len(found[place][0].ranks) < len(run.ranks)
            prices[place] = replace(prices[place], is_upper_bound=is_of_some_ranks and prices[place].gain_ns > 0)
    return prices


def _bounded(steps: Steps, found: Observation, gain_ns: float | None) -> Price:
    """Without a gain, the savings are already those of the job's step."""
    if found.savings_ns is None or found.is_symptom:
        return Price()
    savings = np.fmax(found.savings_ns, 0)
    saving_ns, cost_ns = steps.mean(savings, found.ranks), steps.worst(savings, found.ranks)
    gain_ns = min(saving_ns if gain_ns is None else gain_ns, cost_ns, steps.step_ns)
    return Price(gain_ns if gain_ns > _UNEVEN_FACTOR * saving_ns else min(gain_ns, saving_ns), saving_ns, cost_ns)


def severity_of(gain_ns: float, step_ns: float) -> Severity.ValueType:
    return next((level for share, level in _SEVERITIES if gain_ns >= share * step_ns > 0), SEVERITY_INFO)
