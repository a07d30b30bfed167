"""What the diagnosis leaves unchecked when the ranks captured different steps."""

import numpy as np

from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import shared_steps
from npuscope.store.run_data import RunData
from npuscope_tuner.diagnosis.limits import Limit
from npuscope_tuner.diagnosis.prose import sentence


def unshared_steps(run: RunData) -> list[Limit]:
    grids, steps, limits = run.derived(Steps), shared_steps(run), []
    if steps != run.steps:
        reason = sentence("skip_steps", count=len(steps), total=len(run.steps))
        limits.append(Limit("steps", reason, hides_ranks=True, in_verdict=True))
    if short := grids.ranks_where(~grids.exists[:, np.isin(run.steps, steps)].all(axis=1, keepdims=True)):
        limits.append(Limit("steps", sentence("skip_short", ranks=short), short, hides_ranks=True, in_verdict=True))
    return limits
