"""Where each rank's steps went."""

from npuscope.model.steps.grids import Steps
from npuscope.store.run_data import RunData
from npuscope.v1.breakdown_pb2 import ListStepsRequest, ListStepsResponse, StepBreakdown
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.listings import query_listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import IN_STEPS, page_of, selected_steps, skipped_unless, skipped_where_null

_NEEDS = (
    ("free_ns", "compute-and-idle-time", "no_timeline"),
    ("communication_ns", "communication-time", "no_ops"),
    ("preparing_ns", "preparing-time", "no_host_steps"),
)
_STEPS = f"""
SELECT step_times.* EXCLUDE (start_ns, end_ns), free_ns, preparing_ns,
    coalesce(steps.computing_ns + steps.exposed_communication_ns + free_ns, steps.end_ns - steps.start_ns)
        AS duration_ns
FROM steps JOIN step_times USING (rank, step) WHERE {IN_STEPS} ORDER BY rank, step
"""


def list_steps(run: RunData, request: ListStepsRequest) -> ListStepsResponse:
    steps = query_listing(run, _STEPS, {"steps": selected_steps(run, request)})
    rows, token = page_of(run, request, steps)
    skipped = skipped_unless(steps["rank"].unique().to_pylist(), run.ranks, "steps", say("no_step", request.language))
    for column, name, key in _NEEDS:
        skipped += skipped_where_null(steps, column, run.ranks, name, say(key, request.language))
    return ListStepsResponse(
        steps=[StepBreakdown(**row) for row in rows],
        next_page_token=token,
        skipped=skipped,
        step_ns=round(run.derived(Steps).step_ns) or None,
    )


CALCULATOR = Calculator("ListSteps", list_steps)
