"""The times that a parallel mode is judged by."""

import pyarrow as pa

from npuscope.model.topology.peers import marks_steps
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.v1.parallelism_pb2 import ListParallelTimesRequest, ListParallelTimesResponse, ParallelTimes
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.calculators.parallelism.exposure import exposure_sql
from npuscope_tuner.listings import query_listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import IN_STEPS, page_of, selected_ranks, selected_steps, skipped_unless

_TIMES = f"""
WITH ops AS (
    SELECT rank, step, sum(op_count) AS op_count, max(last_ns) - min(first_ns) AS span_ns,
        sum(if(kind, exposed_ns, 0)) AS p2p_ns, bool_or(kind AND exposed_ns IS NULL) AS p2p_unknown
    FROM ({exposure_sql("coalesce(is_p2p, false)")}) GROUP BY rank, step
)
SELECT rank, step, computing_ns, communication_ns, exposed_communication_ns,
    CASE WHEN list_contains($with_ops::BIGINT[], rank) THEN coalesce(ops.op_count, 0) END::BIGINT AS op_count,
    CASE WHEN list_contains($with_ops::BIGINT[], rank) AND exposed_communication_ns IS NOT NULL
        AND p2p_unknown IS NOT TRUE THEN least(coalesce(p2p_ns, 0), exposed_communication_ns) END::BIGINT AS bubble_ns,
    exposed_communication_ns - bubble_ns AS exposed_collective_ns,
    CASE WHEN $marks_steps THEN if(span_ns < communication_ns, 0, span_ns - communication_ns) END AS interval_ns,
    computing_ns + free_ns AS stage_ns
FROM steps LEFT JOIN ops USING (rank, step) WHERE {IN_STEPS} AND rank IN (SELECT unnest($ranks)) ORDER BY rank, step
"""


def parallel_times(run: RunData, steps: list[int], ranks: list[int]) -> pa.Table:
    facts = {"with_ops": run.ranks_with(COMM_OPS), "marks_steps": marks_steps(run)}
    return query_listing(run, _TIMES, {"steps": steps, "ranks": ranks, **facts})


def list_parallel_times(run: RunData, request: ListParallelTimesRequest) -> ListParallelTimesResponse:
    ranks = selected_ranks(run, request)
    times = parallel_times(run, selected_steps(run, request), ranks)
    rows, token = page_of(run, request, times)
    able = times.select(["rank", "bubble_ns"]).drop_null()["rank"].to_pylist()
    skipped = skipped_unless(able, ranks, "parallel-times", say("no_timeline", request.language))
    if not marks_steps(run):
        skipped.append(Skipped(name="intervals", reason=say("no_markers", request.language)))
    return ListParallelTimesResponse(
        times=[ParallelTimes(**row) for row in rows], next_page_token=token, skipped=skipped
    )


CALCULATOR = Calculator("ListParallelTimes", list_parallel_times)
