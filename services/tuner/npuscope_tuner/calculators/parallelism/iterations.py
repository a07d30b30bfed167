"""Compute, communication and stage time in graph mode's step trace."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.errors import NotFoundError
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.steps import ALL_REDUCES, ITERATIONS
from npuscope.v1.parallelism_pb2 import CommunicationRatio, Iteration, ListIterationsRequest, ListIterationsResponse
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.listings import query_listing
from npuscope_tuner.selection import page_of, selected_ranks, skipped_unless, skipped_where_null

_NO_TRACE = "needs a step trace, which only graph mode writes"
_NO_MARKS = "some iterations lack a forward or backward mark"
_NO_END = "some iterations have a collective that never finished, or no record of their collectives"

# `pieces` are disjoint: each collective less what earlier ones already cover. A mark of 0 is a missing one.
_ITERATIONS = """
WITH marks AS (
    SELECT rank, model_id, iteration, min(nullif(start_ns, 0)) AS opens, max(nullif(end_ns, 0)) AS closes,
        min(nullif(fp_start_ns, 0)) AS fp, max(nullif(bp_end_ns, 0)) AS bp
    FROM iterations WHERE rank IN (SELECT unnest($ranks))
        AND model_id IS NOT DISTINCT FROM coalesce($model, model_id) AND iteration = coalesce($iteration, iteration)
    GROUP BY ALL
), collectives AS (
    SELECT rank, model_id, iteration, start_ns, end_ns FROM all_reduces
    UNION ALL
    SELECT marks.rank, model_id, iteration, start_ns, start_ns + duration_ns FROM comm_ops
    JOIN marks ON marks.rank = comm_ops.rank AND iteration = step AND start_ns <= closes
        AND start_ns + duration_ns >= opens
), pieces AS (
    SELECT rank, model_id, iteration, start_ns, end_ns, coalesce(end_ns >= start_ns, false) AS finished,
        greatest(start_ns, max(end_ns) OVER (PARTITION BY rank, model_id, iteration ORDER BY start_ns, end_ns
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)) AS from_ns
    FROM collectives WHERE start_ns > 0
), sums AS (
    SELECT rank, model_id, iteration, closes - opens AS duration_ns, if(bp > fp, bp - fp, NULL) AS passes_ns, bp,
        rank IN (SELECT unnest($recorded::BIGINT[])) AS recorded,
        min(start_ns) FILTER (NOT finished) AS unfinished_ns,
        sum(if(finished, greatest(least(end_ns, closes) - greatest(from_ns, opens), 0), 0)) AS union_ns,
        sum(if(finished, greatest(least(end_ns, bp) - greatest(from_ns, fp), 0), 0)) AS inside_ns,
        sum(if(finished, greatest(least(end_ns, closes) - greatest(from_ns, bp), 0), 0)) AS after_ns
    FROM marks LEFT JOIN pieces USING (rank, model_id, iteration)
    GROUP BY rank, model_id, iteration, opens, closes, fp, bp
)
SELECT rank, model_id, iteration, duration_ns, passes_ns AS forward_backward_ns,
    if(recorded AND coalesce(unfinished_ns >= bp, unfinished_ns IS NULL), passes_ns - inside_ns, NULL)::BIGINT
        AS compute_ns,
    if(recorded AND unfinished_ns IS NULL, union_ns, NULL)::BIGINT AS communication_ns,
    duration_ns - communication_ns AS stage_ns,
    if(communication_ns IS NOT NULL AND bp IS NOT NULL, after_ns, NULL)::BIGINT AS tail_ns
FROM sums ORDER BY rank, model_id, iteration
"""


def list_iterations(run: RunData, request: ListIterationsRequest) -> ListIterationsResponse:
    ranks, traced = selected_ranks(run, request), run.database_tables[ITERATIONS]
    model, iteration = request.model_id if request.HasField("model_id") else None, requested_step(request)
    recorded = run.ranks_with(ALL_REDUCES) + run.ranks_with(COMM_OPS)
    parameters = {"ranks": ranks, "model": model, "iteration": iteration, "recorded": recorded}
    iterations = query_listing(run, _ITERATIONS, parameters)
    if len(traced) and not len(iterations) and (model, iteration) != (None, None):
        raise NotFoundError(f"run {run.name} has no such model and iteration")
    rows, token = page_of(run, request, iterations)
    skipped = skipped_unless(traced["rank"].to_pylist(), ranks, "iterations", _NO_TRACE)
    for column, name, reason in (("forward_backward_ns", "compute", _NO_MARKS), ("communication_ns", "stage", _NO_END)):
        skipped += skipped_where_null(iterations, column, ranks, f"{name}-time", reason)
    return ListIterationsResponse(
        iterations=[Iteration(**row) for row in rows],
        next_page_token=token,
        skipped=skipped,
        ratios=_ratios(iterations),
        main_model_id=pc.mode(traced["model_id"])[0]["mode"].as_py() if len(traced) else None,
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
