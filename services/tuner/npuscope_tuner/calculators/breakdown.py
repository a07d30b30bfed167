"""Where each rank's steps went."""

from npuscope.store.run_data import RunData
from npuscope.v1.breakdown_pb2 import ListStepsRequest, ListStepsResponse, StepBreakdown
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.calculators.communication.scope import NO_OPS
from npuscope_tuner.device_events import NO_KERNELS
from npuscope_tuner.selection import IN_STEPS, page_of, selected_steps, skipped_unless, skipped_where_null

_NO_STEP = "the capture has none of the steps asked for"
_NO_HOST_STEPS = "needs the host's start of each step: capture with the CPU activity and step markers"
_NEEDS = (
    ("computing_ns", "compute-and-idle-time", NO_KERNELS),
    ("communication_ns", "communication-time", NO_OPS),
    ("preparing_ns", "preparing-time", _NO_HOST_STEPS),
)
_STEPS = f"""
SELECT rank, step, coalesce(computing_ns + exposed_communication_ns + free_ns, end_ns - start_ns) AS duration_ns,
    computing_ns, communication_ns, exposed_communication_ns, free_ns, preparing_ns
FROM steps WHERE {IN_STEPS} ORDER BY rank, step
"""


def list_steps(run: RunData, request: ListStepsRequest) -> ListStepsResponse:
    steps = run.query(_STEPS, {"steps": selected_steps(run, request)})
    rows, token = page_of(run, request, steps)
    skipped = skipped_unless(steps["rank"].unique().to_pylist(), run.ranks, "steps", _NO_STEP)
    for column, name, reason in _NEEDS:
        skipped += skipped_where_null(steps, column, run.ranks, name, reason)
    return ListStepsResponse(steps=[StepBreakdown(**row) for row in rows], next_page_token=token, skipped=skipped)


CALCULATOR = Calculator("ListSteps", list_steps)
