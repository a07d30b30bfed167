"""Tells apart a rank's groups whose keys end alike. At Level0 an op names its group by three digits alone."""

from collections.abc import Mapping

import duckdb
import pyarrow as pa

from npuscope.groups import SHORT_KEY_DIGITS, Group, ends_in

type Rows = pa.Table | duckdb.DuckDBPyRelation

# An op belongs to the one group whose other members ran such an op, or else to the one that has no such witness.
_WHOLE_KEYS = """
WITH ops AS (
    SELECT rank, op_index, group_key, (step, name, coalesce(element_count, size_bytes)) AS looks FROM stored_ops
), witnessed AS (
    SELECT DISTINCT group_key AS whole_key, looks, true AS is_seen FROM ops
    WHERE group_key IN (SELECT whole_key FROM namesakes)
), fitting AS (
    SELECT rank, op_index, whole_key FROM ops JOIN namesakes USING (rank, group_key)
    LEFT JOIN witnessed USING (whole_key, looks)
    WHERE is_seen OR whole_key NOT IN (SELECT whole_key FROM witnessed)
    QUALIFY rank() OVER (PARTITION BY rank, op_index ORDER BY is_seen NULLS LAST) = 1
)
SELECT rank, op_index, min(whole_key) AS whole_key FROM fitting GROUP BY ALL HAVING count(*) = 1
"""


def find_namesakes(groups: Mapping[str, Group]) -> pa.Table:
    """For each rank that knows a group by a few digits, the declared groups that they can stand for."""
    declared = [group for key, group in groups.items() if key == group.key and group.declared and len(group.order) > 1]
    rows = [
        {"rank": rank, "group_key": key, "whole_key": whole.key}
        for key, short in groups.items()
        if len(short.key) <= SHORT_KEY_DIGITS
        for whole in declared
        if ends_in(whole.key, key)
        for rank in short.captured.intersection(whole.order)
    ]
    return pa.Table.from_pylist(rows)


def find_whole_keys(cursor: duckdb.DuckDBPyConnection, ops: Rows, namesakes: pa.Table) -> pa.Table:
    """The ops whose group can be told."""
    return cursor.register("stored_ops", ops).register("namesakes", namesakes).sql(_WHOLE_KEYS).to_arrow_table()


def with_whole_keys(cursor: duckdb.DuckDBPyConnection, ops: Rows, whole_keys: pa.Table) -> duckdb.DuckDBPyRelation:
    stored = cursor.from_arrow(ops) if isinstance(ops, pa.Table) else ops
    joined = stored.join(cursor.from_arrow(whole_keys), "rank, op_index", how="left")
    return joined.project("* EXCLUDE (whole_key) REPLACE (coalesce(whole_key, group_key) AS group_key)")
