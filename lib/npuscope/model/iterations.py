"""Compute, communication and stage time in graph mode's step trace."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.steps import ALL_REDUCES, ITERATIONS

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


def iteration_times(
    run: RunData, ranks: Sequence[int], model: int | None = None, iteration: int | None = None
) -> pa.Table:
    """A row for each rank, model and iteration, with the fields of the API's `Iteration`."""
    recorded = run.ranks_with(ALL_REDUCES) + run.ranks_with(COMM_OPS)
    return run.query(_ITERATIONS, {"ranks": list(ranks), "model": model, "iteration": iteration, "recorded": recorded})


def main_model(run: RunData) -> int | None:
    """The compiled graph with the most iterations; None without a step trace."""
    models = run.database_tables[ITERATIONS]["model_id"].drop_null()
    return int(pc.mode(models)[0]["mode"].as_py()) if len(models) else None
