"""Changes in kernels and collectives."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNEL_SUMS
from npuscope.tables.schema import Table
from npuscope.v1.compare_pb2 import Change
from npuscope_report.compare.changes import change, largest_first
from npuscope_report.compare.side import Side

_KERNELS = """
SELECT name, op_type, input_shapes AS detail, sum(total_ns) / $steps AS time_ns, sum(call_count) / $steps AS calls
FROM kernel_sums SEMI JOIN steps USING (rank, step) WHERE rank IN (SELECT unnest($ranks)) GROUP BY ALL ORDER BY ALL
"""
# A group's key differs from run to run, but its role does not.
_COLLECTIVES = """
SELECT op_type, role AS detail, sum(duration_ns) / $steps AS time_ns, count(*) / $steps AS calls
FROM comm_ops SEMI JOIN steps USING (rank, step)
LEFT JOIN (SELECT group_key, min(role) AS role FROM groups GROUP BY ALL) USING (group_key)
WHERE rank IN (SELECT unnest($ranks)) GROUP BY ALL ORDER BY ALL
"""
Rows = Sequence[Any]


@dataclass
class _Total:
    time_ns: float = 0
    calls: float = 0


def kernel_rows(side: Side) -> Rows | None:
    """None where the side has no source for them, as for `collective_rows`."""
    return _rows(side, KERNEL_SUMS, _KERNELS)


def collective_rows(side: Side) -> Rows | None:
    return _rows(side, COMM_OPS, _COLLECTIVES)


def kernel_changes(baseline: Rows, candidate: Rows, *, by_shape: bool = False) -> list[Change]:
    if by_shape and not _both_have("detail", baseline, candidate):
        return []
    typed = _both_have("op_type", baseline, candidate)
    return _changes(baseline, candidate, lambda row: (typed and row.op_type) or row.name, detailed=by_shape)


def collective_changes(baseline: Rows, candidate: Rows) -> list[Change]:
    return _changes(baseline, candidate, lambda row: row.op_type, detailed=_both_have("detail", baseline, candidate))


def _rows(side: Side, table: Table, query: str) -> Rows | None:
    ranks = side.ranks_with(table)
    return side.run.rows(query, {"ranks": ranks, "steps": side.rank_steps(ranks)}) if ranks else None


def _both_have(column: str, *sides: Rows) -> bool:
    return all(any(getattr(row, column) for row in rows) for rows in sides)


def _changes(baseline: Rows, candidate: Rows, name: Callable[[Any], str | None], *, detailed: bool) -> list[Change]:
    totals: dict[tuple[str, str], tuple[_Total, _Total]] = defaultdict(lambda: (_Total(), _Total()))
    for side, rows in enumerate((baseline, candidate)):
        for row in rows:
            total = totals[name(row) or "", (detailed and row.detail) or ""][side]
            total.time_ns += row.time_ns or 0
            total.calls += row.calls
    changes = []
    for (key, detail), (before, after) in totals.items():
        changes.append(change(key, before.time_ns, after.time_ns, detail))
        changes[-1].baseline_count, changes[-1].candidate_count = before.calls, after.calls
    return largest_first(changes)
