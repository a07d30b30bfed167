"""Joins what several sources know of one table."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNELS
from npuscope.tables.job import GROUPS, SETTINGS
from npuscope.tables.schema import Table
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import by_start

# Tables of which each source knows a part, with the columns that tell one row from another.
COMBINED = {
    GROUPS: ("group_key",),
    SETTINGS: ("kind", "name"),
    STEPS: ("step",),
    COMM_OPS: ("name",),
    KERNELS: ("name",),
}
# Sources can name one event differently, so a union of their rows would count it twice.
_EVENTS = (COMM_OPS, KERNELS)


def combine(table: Table, parts: Sequence[pa.Table]) -> pa.Table:
    """One row per key, each value from the first part that has it."""
    parts = [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return parts[0]
    if table in _EVENTS:
        parts = [by_start(part) for part in parts]
    keys = [part.select(COMBINED[table]) for part in parts]
    if not all(key.equals(keys[0]) for key in keys[1:]):
        positions = list(map(_row_positions, keys))
        rows = max(positions, key=len) if table in _EVENTS else {row: 0 for found in positions for row in found}
        parts = [
            part.take(pa.array([found.get(row) for row in rows], pa.int64()))
            for part, found in zip(parts, positions, strict=True)
        ]
    columns = [_coalesced(options) for options in zip(*(part.columns for part in parts), strict=True)]
    return pa.Table.from_arrays(columns, schema=table.schema)


def first_known(best: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for facts in (other, best) for name, value in facts.items() if value is not None}


def complete_kernels(best: pa.Table, other: pa.Table) -> tuple[pa.Table, int]:
    """`best` with what it lost, and how many kernels were missing from its end.

    Sources differ a little on what counts as a kernel, so only a loss at the end shows that one was cut.
    """
    if best["start_ns"].null_count:
        return combine(KERNELS, [best, other]), max(len(other) - len(best), 0)
    if len(other) <= len(best):
        return best, 0
    later = other.filter(pc.greater(other["start_ns"], pc.max(best["start_ns"]).as_py() or 0))
    return pa.concat_tables([best, later]), len(later)


def _coalesced(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    known = [column for column in columns if column.null_count < len(column)] or columns[:1]
    return pc.coalesce(*known) if len(known) > 1 and known[0].null_count else known[0]


def _row_positions(keys: pa.Table) -> dict[Hashable, int]:
    """Rows that share a key are told apart by their order."""
    seen: Counter[Hashable] = Counter()
    positions: dict[Hashable, int] = {}
    for index, key in enumerate(zip(*keys.to_pydict().values(), strict=True)):
        seen[key] += 1
        positions[key, seen[key]] = index
    return positions
