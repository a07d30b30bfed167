"""How well compute hides each parallel role's communication."""

from npuscope.model.topology.peers import marks_steps
from npuscope.model.views import query_model
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.v1.parallelism_pb2 import ListOverlapsRequest, ListOverlapsResponse, RoleOverlap
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.calculators.parallelism.exposure import exposure_sql
from npuscope_tuner.comparison import IN_COMPARISON, compare
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import page_of, skipped_unless

# A role that is silent in some steps still has those steps to share its time between.
_OVERLAPS = f"""
WITH per_rank AS (
    SELECT rank, kind AS role, sum(union_ns) AS union_sum,
        if(count(exposed_ns) = count(*), sum(exposed_ns), NULL) AS exposed_sum
    FROM ({exposure_sql("coalesce(role, '')")}) GROUP BY rank, kind
), lengths AS (
    SELECT rank, count(*) AS step_count, sum(length_ns) AS step_sum FROM step_times WHERE {IN_COMPARISON} GROUP BY rank
)
SELECT role, count(*) AS rank_count, avg(union_sum / step_count)::BIGINT AS communication_ns,
    avg(exposed_sum / step_count)::BIGINT AS exposed_ns,
    1 - sum(exposed_sum) / nullif(sum(union_sum) FILTER (exposed_sum IS NOT NULL), 0) AS hidden_ratio,
    sum(exposed_sum) / nullif(sum(step_sum) FILTER (exposed_sum IS NOT NULL), 0) AS exposed_step_ratio,
    first(rank ORDER BY exposed_sum DESC, rank) FILTER (exposed_sum IS NOT NULL) AS most_exposed_rank,
    list(rank) FILTER (exposed_sum IS NULL) AS unknown_ranks
FROM per_rank JOIN lengths USING (rank) GROUP BY role ORDER BY exposed_ns DESC NULLS LAST, role
"""


def list_overlaps(run: RunData, request: ListOverlapsRequest) -> ListOverlapsResponse:
    compared = compare(run, request)
    overlaps = query_model(run, _OVERLAPS, compared.parameters)
    rows, token = page_of(run, request, overlaps.drop_columns("unknown_ranks"))
    unknown = {rank for ranks in overlaps["unknown_ranks"].to_pylist() for rank in ranks or ()}
    skipped = compared.skipped + skipped_unless(
        run.ranks_with(COMM_OPS), run.ranks, "overlap", say("no_ops", request.language)
    )
    skipped += skipped_unless(set(run.ranks) - unknown, run.ranks, "exposed-time", say("no_timeline", request.language))
    if not marks_steps(run):
        skipped.append(Skipped(name="per-step-times", reason=say("no_markers", request.language)))
    if overlaps["role"].to_pylist() == [""]:
        skipped.append(Skipped(name="roles", reason=say("no_roles", request.language)))
    return ListOverlapsResponse(overlaps=[RoleOverlap(**row) for row in rows], next_page_token=token, skipped=skipped)


CALCULATOR = Calculator("ListOverlaps", list_overlaps)
