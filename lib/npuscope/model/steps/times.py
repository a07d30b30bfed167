"""A step's length and its parts.

A step runs from its start to the next step's. On the device it starts when the step before it ends, however far ahead
the host is. A capture's first step starts when the host begins it. The lead-in is the idle time from that start to
the step's first kernel. For example, kernels run from 70 to 190 ms and then from 250 to 365 ms: the second step has a
lead-in of 60 ms, and a length of 175.
"""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.model.iterations import iteration_times, main_model
from npuscope.model.steps.window import StepWindow, in_steps
from npuscope.store.run_data import RunData

# An export without kernel times books the gap before a step as the free time of the step before it.
# The host's span stands in on a rank that has no device times at all.
_STEP_TIMES = """
WITH spans AS (
    SELECT own.*, coalesce(own.end_ns - own.start_ns, own.computing_ns + own.exposed_communication_ns + own.free_ns)
            AS span_ns,
        if(previous.step IS NULL, own.preparing_ns, own.start_ns - previous.end_ns) AS gap_ns,
        if(gap_ns < 0, 0, gap_ns) AS lead_in_ns
    FROM steps own LEFT JOIN steps previous ON previous.rank = own.rank AND previous.step = own.step - 1
), lengths AS (
    SELECT *, if(count(span_ns) OVER (PARTITION BY rank) > 0, span_ns + coalesce(lead_in_ns, 0),
        host_end_ns - host_start_ns) AS length_ns
    FROM spans
)
SELECT rank, step, start_ns - coalesce(lead_in_ns, 0) AS start_ns, end_ns, length_ns, lead_in_ns, computing_ns,
    communication_ns, exposed_communication_ns,
    CASE WHEN free_ns + computing_ns + exposed_communication_ns IS NOT NULL
        THEN greatest(length_ns - computing_ns - exposed_communication_ns, 0) END AS idle_ns
FROM lengths ORDER BY rank, step
"""


def step_times(run: RunData) -> pa.Table:
    """The view `step_times`. Get it through `run.derived`."""
    if isinstance(run, StepWindow):
        return in_steps(run.whole.derived(step_times), run.steps)
    times = run.query(_STEP_TIMES)
    if times["computing_ns"].null_count and (model := main_model(run)) is not None:
        return _with_traced_compute(times, iteration_times(run, run.ranks, model))
    return times


def _with_traced_compute(times: pa.Table, iterations: pa.Table) -> pa.Table:
    """Without kernels, graph mode's step trace still tells how long the forward and backward passes compute."""
    traced = iterations.select(["rank", "iteration", "compute_ns"])
    joined = times.join(traced, ["rank", "step"], ["rank", "iteration"])
    joined = joined.sort_by([("rank", "ascending"), ("step", "ascending")])
    computing = pc.coalesce(joined["computing_ns"], joined["compute_ns"])
    return times.set_column(times.column_names.index("computing_ns"), "computing_ns", computing)
