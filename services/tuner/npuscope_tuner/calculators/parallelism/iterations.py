"""Lists graph mode's iterations, and the share of each rank's that is communication after the backward pass."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.errors import NotFoundError
from npuscope.model.iterations import iteration_times, main_model
from npuscope.store.run_data import RunData
from npuscope.tables.steps import ITERATIONS
from npuscope.v1.parallelism_pb2 import CommunicationRatio, Iteration, ListIterationsRequest, ListIterationsResponse
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.listings import listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import page_of, selected_ranks, skipped_unless, skipped_where_null

_NEEDS = (
    ("forward_backward_ns", "compute-time", "no_iteration_marks"),
    ("communication_ns", "stage-time", "no_collective_end"),
)


def list_iterations(run: RunData, request: ListIterationsRequest) -> ListIterationsResponse:
    ranks, traced = selected_ranks(run, request), run.database_tables[ITERATIONS]
    model, iteration = request.model_id if request.HasField("model_id") else None, requested_step(request)
    iterations = listing(run, iteration_times, ranks, model, iteration)
    if len(traced) and not len(iterations) and (model, iteration) != (None, None):
        raise NotFoundError(f"run {run.name} has no such model and iteration")
    rows, token = page_of(run, request, iterations)
    skipped = skipped_unless(traced["rank"].to_pylist(), ranks, "iterations", say("no_step_trace", request.language))
    for column, name, key in _NEEDS:
        skipped += skipped_where_null(iterations, column, ranks, name, say(key, request.language))
    return ListIterationsResponse(
        iterations=[Iteration(**row) for row in rows],
        next_page_token=token,
        skipped=skipped,
        ratios=_ratios(iterations),
        main_model_id=main_model(run),
    )


def _ratios(iterations: pa.Table) -> list[CommunicationRatio]:
    tails = iterations["tail_ns"]
    whole = pc.add(tails, iterations["forward_backward_ns"])
    parts = iterations.select(["rank", "model_id"]).append_column("whole", whole)
    parts = parts.append_column("tail", pc.if_else(pc.is_valid(whole), tails, None))
    sums = parts.group_by(["rank", "model_id"]).aggregate([("tail", "sum"), ("whole", "sum")])
    return [
        CommunicationRatio(
            rank=row["rank"],
            model_id=row["model_id"],
            communication_ratio=row["tail_sum"] / row["whole_sum"] if row["whole_sum"] else None,
        )
        for row in sums.sort_by([("rank", "ascending"), ("model_id", "ascending")]).to_pylist()
    ]


CALCULATOR = Calculator("ListIterations", list_iterations)
