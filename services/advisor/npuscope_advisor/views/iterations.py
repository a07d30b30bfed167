"""Graph mode's step trace, for the ranks that have nothing else to tell their compute time."""

import numpy as np
import pyarrow.compute as pc

from npuscope.model.iterations import iteration_times, main_model
from npuscope.model.steps.grids import Steps
from npuscope.model.steps.window import in_steps
from npuscope.store.run_data import RunData
from npuscope_advisor.views.rows import Rows


def iterations(run: RunData) -> Rows | None:
    """The main model's iterations, each as a step. Where kernels were captured, the diagnosis and other rules apply."""
    if (model := main_model(run)) is None:
        return None
    steps = run.derived(Steps)
    with_kernels = steps.ranks_where(~np.isnan(steps.idle_ns))
    table = iteration_times(run, sorted(set(run.ranks).difference(with_kernels)), model)
    table = table.rename_columns({"iteration": "step"}).filter(pc.is_valid(table["compute_ns"]))
    return Rows(steps, in_steps(table, run.steps))
