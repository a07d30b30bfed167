"""Rows of a compact table, for rules that add up time by rank and step and show the costliest instances."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from npuscope.model.steps.grids import Grid, Steps
from npuscope.model.steps.window import in_steps
from npuscope.model.views import query_model
from npuscope.store.run_data import Parameters, RunData
from npuscope_advisor.framework.rule import Example

_LONGEST_DETAIL = 160


@dataclass(frozen=True)
class Rows:
    """They have `rank` and `step`.

    For `examples` they also have `name` and `total_ns`, and may have `detail`, `call_count`, and `host_start_ns` or
    `device_start_ns`.
    """

    steps: Steps
    table: pa.Table

    @staticmethod
    def query(run: RunData, sql: str, parameters: Parameters | None = None) -> Rows:
        """The rows of the steps that are being checked."""
        return Rows(run.derived(Steps), in_steps(query_model(run, sql, parameters), run.steps))

    def __len__(self) -> int:
        return len(self.table)

    def __getitem__(self, column: str) -> Grid:
        """One number per row; NaN for null."""
        return np.asarray(self.table[column], np.float64)

    def where(self, wanted: ArrayLike) -> Rows:
        return Rows(self.steps, self.table.filter(pa.array(np.asarray(wanted, bool))))

    def matching(self, pattern: str, column: str = "name") -> Rows:
        return Rows(self.steps, self.table.filter(pc.match_substring_regex(self.table[column], pattern)))

    def of_ranks(self, ranks: Sequence[int]) -> Rows:
        return self.where(np.isin(self["rank"], ranks))

    @property
    def ranks(self) -> list[int]:
        return sorted(pc.unique(self.table["rank"]).to_pylist())

    def grid(self, values: str | ArrayLike = "total_ns") -> Grid:
        """A column, or one value per row, added up by rank and step."""
        return self.steps.grid(self.table, values)

    def mean(self, column: str, ranks: Sequence[int]) -> float:
        """Per step and rank."""
        return self.steps.mean(self.grid(column), ranks)

    def examples(self, ranks: Sequence[int]) -> list[Example]:
        """Per step on the one of these ranks where the rows take longest, the costliest first."""
        rows = self.of_ranks(ranks)
        if not rows:
            return []
        place = int(np.argmax(self.steps.rank_means(rows.grid())))
        rank = self.steps.run.ranks[place] if self.steps.run.ranks[place] in rows.ranks else rows.ranks[0]
        step_count = max(int(self.steps.of_ranks([rank]).sum()), 1)
        table = rows.of_ranks([rank]).table
        keys = [name for name in ("name", "detail") if name in table.column_names]
        functions = {"total_ns": "sum", "call_count": "sum", "host_start_ns": "min", "device_start_ns": "min"}
        sums = table.group_by(keys, use_threads=False).aggregate(
            [pair for pair in functions.items() if pair[0] in table.column_names]
        )
        examples = [
            Example(
                name=row["name"] or "",
                detail=_shortened(row.get("detail") or ""),
                duration_ns=(row["total_ns_sum"] or 0) / step_count,
                call_count=row.get("call_count_sum") and row["call_count_sum"] / step_count,
                rank=rank,
                host_start_ns=row.get("host_start_ns_min"),
                device_start_ns=row.get("device_start_ns_min"),
            )
            for row in sums.to_pylist()
        ]
        return sorted(examples, key=lambda example: (-(example.duration_ns or 0), example.name, example.detail))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_DETAIL else f"{text[:_LONGEST_DETAIL]}..."
