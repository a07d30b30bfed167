"""The communication matrix, in global ranks."""

from typing import Any

import pyarrow as pa

from npuscope.errors import InvalidInputError
from npuscope.model.steps.selection import at_step
from npuscope.model.views import query_model
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_SIZES, LINKS
from npuscope.tables.op_summaries import OP_LINKS
from npuscope.translation import ENGLISH
from npuscope.v1 import links_pb2
from npuscope.v1.links_pb2 import Link, ListLinksRequest, ListLinksResponse
from npuscope_tuner.calculator import Calculator, requested_step
from npuscope_tuner.calculators.communication.scope import OPS_IN_SCOPE, Scope, scope_of
from npuscope_tuner.comparison import IN_COMPARISON
from npuscope_tuner.hardware import IS_LARGE_PACKET, Ratings
from npuscope_tuner.listings import query_listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import page_of, skipped_unless

_SPLIT_COLUMNS = {
    links_pb2.LINK_SPLIT_UNSPECIFIED: "",
    links_pb2.LINK_SPLIT_GROUP: "step, group_key, op_type,",
    links_pb2.LINK_SPLIT_OP: "step, group_key, op_type, op_name,",
}

# Without tasks, an op's peer is known only if it can have just one.
_BY_OP = f"""
WITH ops AS ({OPS_IN_SCOPE}), pairs AS (
    SELECT group_key, rank, 1 - local_rank AS other FROM group_members
    QUALIFY count(local_rank) OVER (PARTITION BY group_key) = 2
), packets AS (
    SELECT rank, op_index, peer, transport, packet_bytes, packet_count, duration_ns FROM op_links
    UNION ALL
    SELECT rank, op_index, coalesce(ops.peer, other), transport, packet_bytes, packet_count, comm_sizes.duration_ns
    FROM comm_sizes JOIN ops USING (rank, op_index) LEFT JOIN pairs USING (group_key, rank)
    WHERE rank NOT IN (SELECT rank FROM op_links)
)
SELECT rank, step, group_key, lower(op_type) AS op_type, name AS op_name, packets.peer, transport,
    packet_bytes * packet_count AS size_bytes, packets.duration_ns,
    packet_bytes * packet_count AS counted_bytes, packet_count,
    if({IS_LARGE_PACKET}, packet_count, 0) AS large_count
FROM packets JOIN ops USING (rank, op_index)
"""
# The link totals have no packet sizes, and the ops' traffic adds those where it accounts for all of a link.
_TOTALS = f"""
SELECT rank, step, group_key, op_type, peer, transport, size_bytes, duration_ns,
    NULL AS counted_bytes, NULL AS packet_count, NULL AS large_count
FROM links WHERE {IN_COMPARISON}
UNION ALL
SELECT rank, step, group_key, op_type, peer, transport, NULL, NULL, counted_bytes, packet_count, large_count
FROM ({_BY_OP})
"""
_MATRIX = """
SELECT rank, peer_rank,
    CASE WHEN peer_rank IS NULL THEN concat(coalesce(peer::TEXT, $any_peer), $in_group, group_key) END AS unmapped_peer,
    transport, {split} sum(size_bytes)::BIGINT AS size_bytes, coalesce(sum(duration_ns), 0)::BIGINT AS duration_ns,
    sum(size_bytes) / nullif(sum(duration_ns), 0) AS gigabytes_per_second,
    if(sum(counted_bytes) = sum(size_bytes), sum(large_count) / nullif(sum(packet_count), 0), NULL)
        AS large_packet_ratio
FROM (
    SELECT traffic.*, if(transport = 'LOCAL', traffic.rank, member.rank) AS peer_rank FROM ({source}) traffic
    LEFT JOIN group_members member ON member.group_key = traffic.group_key AND member.local_rank = traffic.peer
    WHERE transport <> 'LOCAL' OR $include_local
) GROUP BY ALL HAVING count(size_bytes) > 0 ORDER BY ALL
"""
_AGAINST_PEERS = """
SELECT rank, peer_rank, transport, sum(usual_duration_ns) / sum(duration_ns) AS peer_speed_ratio,
    bool_or(is_slow) AS slow
FROM link_speeds GROUP BY ALL
"""


def list_links(run: RunData, request: ListLinksRequest) -> ListLinksResponse:
    if request.split not in _SPLIT_COLUMNS:
        raise InvalidInputError("split must be GROUP, OP or unset")
    scope = scope_of(run, request, compares_totals=request.split == links_pb2.LINK_SPLIT_UNSPECIFIED)
    ratings = Ratings(run, request.hardware, request.language)
    found = link_rows(run, scope, request.split, include_local=request.include_local, language=request.language)
    rows, token = page_of(run, request, found)
    if rows and request.split == links_pb2.LINK_SPLIT_UNSPECIFIED:
        compared = at_step(run, requested_step(request)).derived(_against_peers)
        rows = [row | compared.get((row["rank"], row["peer_rank"], row["transport"]), {}) for row in rows]
    sources = (OP_LINKS, COMM_SIZES) if _is_by_op(scope, request.split) else (LINKS,)
    able = [rank for table in sources for rank in run.ranks_with(table)]
    return ListLinksResponse(
        links=[
            Link(
                **row, utilization_ratio=ratings.utilization(row["rank"], row["transport"], row["gigabytes_per_second"])
            )
            for row in rows
        ],
        next_page_token=token,
        skipped=scope.skipped
        + ratings.skipped
        + skipped_unless(able, run.ranks, "links", say("no_traffic", request.language)),
    )


def _against_peers(run: RunData) -> dict[tuple[int, int, str], dict[str, Any]]:
    rows = query_model(run, _AGAINST_PEERS).to_pylist()
    return {(row["rank"], row["peer_rank"], row["transport"]): row for row in rows}


def link_rows(
    run: RunData,
    scope: Scope,
    split: links_pb2.LinkSplit.ValueType = links_pb2.LINK_SPLIT_UNSPECIFIED,
    *,
    include_local: bool = False,
    language: int = ENGLISH,
) -> pa.Table:
    sql = _MATRIX.format(split=_SPLIT_COLUMNS[split], source=_BY_OP if _is_by_op(scope, split) else _TOTALS)
    words = {key: say(key, language) for key in ("any_peer", "in_group")}
    return query_listing(run, sql, scope.parameters | words | {"include_local": include_local})


def _is_by_op(scope: Scope, split: links_pb2.LinkSplit.ValueType) -> bool:
    return scope.ops is not None or split == links_pb2.LINK_SPLIT_OP


CALCULATOR = Calculator("ListLinks", list_links)
