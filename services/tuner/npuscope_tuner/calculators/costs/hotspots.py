"""The costliest collectives, kernels and host APIs, with their spread over ranks."""

from dataclasses import dataclass

from npuscope.errors import InvalidInputError
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNEL_SUMS
from npuscope.tables.host_summaries import HOST_SUMS
from npuscope.tables.schema import Table
from npuscope.v1 import hotspots_pb2
from npuscope.v1.hotspots_pb2 import Hotspot, ListHotspotsRequest, ListHotspotsResponse
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.comparison import IN_COMPARISON, compare, compare_kernels
from npuscope_tuner.listings import query_listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import page_of, skipped_unless


@dataclass(frozen=True)
class _Source:
    table: Table
    # Gives rank, step, name, detail, call_count, total_ns and longest_ns.
    sql: str
    # The phrase for a rank without that table.
    needs: str


_SOURCES = {
    hotspots_pb2.HOTSPOT_KIND_COLLECTIVES: _Source(
        COMM_OPS,
        """SELECT rank, step, if(by_name, name, coalesce(op_type, name)) AS name, role AS detail,
            1 AS call_count, duration_ns AS total_ns, duration_ns AS longest_ns
        FROM choice, comm_ops LEFT JOIN (SELECT DISTINCT group_key, role FROM group_members) USING (group_key)""",
        "no_ops",
    ),
    hotspots_pb2.HOTSPOT_KIND_KERNELS: _Source(
        KERNEL_SUMS,
        """SELECT rank, step, if(by_name, name, coalesce(op_type, name)) AS name,
            if(by_name, input_shapes, core) AS detail, call_count, total_ns, longest_ns
        FROM choice, kernel_sums""",
        "no_kernels",
    ),
    hotspots_pb2.HOTSPOT_KIND_HOST_APIS: _Source(
        HOST_SUMS,
        """SELECT rank, step, name, NULL::TEXT AS detail, call_count, total_ns, longest_ns
        FROM host_sums WHERE kind = 'api'""",
        "no_cann_calls",
    ),
}

_SPREAD = """
WITH choice AS (SELECT $by_name AS by_name), per_rank AS (
    SELECT name, detail, rank, sum(call_count) AS calls, sum(total_ns)::BIGINT AS ns, max(longest_ns) AS longest_ns
    FROM ({source}) WHERE {compared} AND total_ns IS NOT NULL GROUP BY ALL
)
SELECT name, detail, sum(calls)::BIGINT AS call_count, sum(ns)::BIGINT AS total_ns,
    sum(ns) / nullif(sum(sum(ns)) OVER (), 0) AS share_ratio, (sum(ns) / sum(calls))::BIGINT AS mean_ns,
    max(longest_ns) AS longest_ns, count(*) AS rank_count, median(ns)::BIGINT AS median_rank_ns,
    min(ns) AS least_rank_ns, first(rank ORDER BY ns, rank) AS least_rank,
    max(ns) AS most_rank_ns, first(rank ORDER BY ns DESC, rank) AS most_rank
FROM per_rank GROUP BY name, detail ORDER BY total_ns DESC, name, detail
"""
_RANKS_WITH_API_CALLS = "SELECT DISTINCT rank FROM host_sums WHERE kind = 'api'"


def list_hotspots(run: RunData, request: ListHotspotsRequest) -> ListHotspotsResponse:
    if request.kind not in _SOURCES:
        raise InvalidInputError("kind must be COLLECTIVES, KERNELS or HOST_APIS")
    source = _SOURCES[request.kind]
    compared = (compare_kernels if source.table is KERNEL_SUMS else compare)(run, request)
    parameters = compared.parameters | {"by_name": request.by_name}
    hotspots = query_listing(run, _SPREAD.format(source=source.sql, compared=IN_COMPARISON), parameters)
    rows, token = page_of(run, request, hotspots)
    able = run.ranks_with(source.table)
    if source.table is HOST_SUMS:
        able = [row.rank for row in run.rows(_RANKS_WITH_API_CALLS)]
    return ListHotspotsResponse(
        hotspots=[Hotspot(**row) for row in rows],
        next_page_token=token,
        skipped=compared.skipped + skipped_unless(able, run.ranks, "hotspots", say(source.needs, request.language)),
    )


CALCULATOR = Calculator("ListHotspots", list_hotspots)
