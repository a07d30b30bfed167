"""Communication time and traffic, by rank, group or op."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import pyarrow as pa

from npuscope.errors import InvalidInputError
from npuscope.rpc.paging import select_page
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS, COMM_SIZES
from npuscope.tables.op_summaries import OP_TIMES
from npuscope.v1 import communication_pb2 as api
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.calculators.communication.scope import OPS_IN_SCOPE, Scope, scope_of
from npuscope_tuner.hardware import IS_LARGE_PACKET, Ratings
from npuscope_tuner.listings import query_listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import selected_ranks, skipped_unless

# These keep a page within gRPC's default limit on a message.
_MOST_RECORDS = 2_000
_MOST_PACKET_SIZES = 64
_SPLIT_COLUMNS = {
    api.COMMUNICATION_SPLIT_UNSPECIFIED: "rank",
    api.COMMUNICATION_SPLIT_GROUP: "rank, step, group_key",
    api.COMMUNICATION_SPLIT_OP: "rank, step, group_key, op_name, start_ns, op_index",
}
_PARTS = ("transit_ns", "wait_ns", "synchronization_ns")


def _whole_sum(expression: str) -> str:
    """A sum that leaves out some ops would pass their time off as idle."""
    return f"if(count({expression}) = count(*), sum({expression}), NULL)::BIGINT"


_ALL_PLANES = ", ".join(_whole_sum(f"op_times.{part}") for part in _PARTS)
_MAIN_PLANE = ", ".join(_whole_sum(f"coalesce(main_{part}, ops.{part})") for part in _PARTS)
_OPS = f"ops AS (SELECT *, name AS op_name FROM ({OPS_IN_SCOPE}))"
_RECORDS = f"""
WITH {_OPS}
SELECT {{keys}}, count(*) AS op_count, sum(duration_ns)::BIGINT AS elapsed_ns, list(op_index) AS op_indexes,
    [{_ALL_PLANES}] AS all_planes, [{_MAIN_PLANE}] AS main_plane
FROM ops LEFT JOIN op_times USING (rank, op_index) GROUP BY {{keys}} ORDER BY rank, min(op_index)
"""
_TRAFFIC = f"""
WITH sizes AS (
    SELECT record, transport, packet_bytes, sum(packet_count)::BIGINT AS packet_count,
        sum(duration_ns)::BIGINT AS duration_ns
    FROM comm_sizes JOIN (SELECT record, rank, unnest(op_indexes) AS op_index FROM page) USING (rank, op_index)
    GROUP BY ALL
)
SELECT record, transport, sum(packet_bytes * packet_count)::BIGINT AS size_bytes,
    sum(duration_ns)::BIGINT AS duration_ns,
    sum(packet_bytes * packet_count) / nullif(sum(duration_ns), 0) AS gigabytes_per_second,
    sum(if({IS_LARGE_PACKET}, packet_count, 0)) / nullif(sum(packet_count), 0) AS large_packet_ratio,
    list_sort(max_by(struct_pack(packet_bytes, packet_count, duration_ns), duration_ns, {_MOST_PACKET_SIZES}))
        AS packet_sizes
FROM sizes GROUP BY record, transport ORDER BY record, transport
"""


def list_communication(run: RunData, request: api.ListCommunicationRequest) -> api.ListCommunicationResponse:
    if request.split not in _SPLIT_COLUMNS:
        raise InvalidInputError("split must be GROUP, OP or unset")
    ranks, ratings = selected_ranks(run, request), Ratings(run, request.hardware, request.language)
    compares_totals = request.split == api.COMMUNICATION_SPLIT_UNSPECIFIED and len(ranks) > 1
    scope = scope_of(run, request, compares_totals=compares_totals)
    rows = _records(run, scope if compares_totals else replace(scope, ranks=ranks), request.split)
    capped = api.ListCommunicationRequest(
        page_size=min(request.page_size, _MOST_RECORDS), page_token=request.page_token
    )
    page, token = select_page(capped, len(rows), run.revision)
    traffic = _traffic(run, rows[page], ratings)
    records = [_record(row, traffic[number]) for number, row in enumerate(rows[page].to_pylist())]
    with_sizes = set(ranks).intersection(run.ranks_with(COMM_SIZES))
    with_tasks = [capture.rank for capture in run.captures if capture.row_counts.get(OP_TIMES.name)]
    return api.ListCommunicationResponse(
        records=records,
        next_page_token=token,
        skipped=[
            *scope.skipped,
            *ratings.skipped,
            *skipped_unless(run.ranks_with(COMM_OPS), ranks, "communication", say("no_ops", request.language)),
            *skipped_unless(with_sizes, ranks, "traffic", say("no_traffic", request.language)),
            *skipped_unless(
                [*with_tasks, *set(ranks) - with_sizes], ranks, "all-planes", say("one_plane", request.language)
            ),
        ],
    )


def rank_totals(run: RunData, scope: Scope) -> dict[int, api.Communication]:
    """Each rank's times, without its traffic."""
    rows = _records(run, scope, api.COMMUNICATION_SPLIT_UNSPECIFIED).drop_columns("op_indexes")
    return {row["rank"]: _record(row, []) for row in rows.to_pylist()}


def _records(run: RunData, scope: Scope, split: api.CommunicationSplit.ValueType) -> pa.Table:
    return query_listing(run, _RECORDS.format(keys=_SPLIT_COLUMNS[split]), scope.parameters)


def _traffic(run: RunData, page: pa.Table, ratings: Ratings) -> dict[int, list[api.TransportTraffic]]:
    """By the record's place on the page."""
    traffic: dict[int, list[api.TransportTraffic]] = defaultdict(list)
    if not len(page):
        return traffic
    with run.cursor(_TRAFFIC) as cursor:
        cursor.register("page", page.select(["rank", "op_indexes"]).append_column("record", [range(len(page))]))
        rows = cursor.sql(_TRAFFIC).to_arrow_table().to_pylist()
    ranks = page["rank"].to_pylist()
    for row in rows:
        record = row.pop("record")
        utilization = ratings.utilization(ranks[record], row["transport"], row["gigabytes_per_second"])
        traffic[record].append(api.TransportTraffic(**row, utilization_ratio=utilization))
    return traffic


def _record(row: dict[str, Any], traffic: list[api.TransportTraffic]) -> api.Communication:
    all_planes, main_plane = (_time_split(row["elapsed_ns"], *row[name]) for name in ("all_planes", "main_plane"))
    return api.Communication(
        **{name: value for name, value in row.items() if name in api.Communication.DESCRIPTOR.fields_by_name},
        times=main_plane if all_planes is None else all_planes,
        covers_all_planes=all_planes is not None,
        main_plane_times=main_plane,
        traffic=traffic,
    )


def _time_split(
    elapsed: int | None, transit: int | None, wait: int | None, synchronization: int | None
) -> api.TimeSplit | None:
    if elapsed is None or transit is None or wait is None or synchronization is None:
        return None
    return api.TimeSplit(
        transit_ns=transit,
        wait_ns=wait,
        synchronization_ns=synchronization,
        idle_ns=max(elapsed - transit - wait, 0),
        wait_ratio=wait / (wait + transit) if wait + transit else None,
        synchronization_ratio=synchronization / (synchronization + transit) if synchronization + transit else None,
    )


CALCULATOR = Calculator("ListCommunication", list_communication)
