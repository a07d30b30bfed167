"""One side of a comparison, as means per step. So the sides may differ in their steps and in their number of ranks."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Any

from npuscope.errors import NotFoundError
from npuscope.model.steps.selection import in_range
from npuscope.model.views import query_model
from npuscope.store.run_data import RunData
from npuscope.tables.schema import Table
from npuscope.v1.compare_pb2 import Selection
from npuscope.wording import name_ranks

# A step that only the host timed has no length here: a gate must not pass a side that lost its device's data.
_RANK_MEANS = """
WITH timed AS (
    SELECT * REPLACE (CASE WHEN coalesce(end_ns, idle_ns) IS NOT NULL THEN length_ns END AS length_ns) FROM step_times
), spans AS (
    SELECT *, length_ns - coalesce(lead_in_ns, 0) AS span_ns FROM timed
)
SELECT rank, count(*) AS step_count, list(step) AS steps, any_value(marks_steps) AS marks_steps,
    avg(length_ns) AS length, median(length_ns) AS median_length, avg(span_ns) AS span, median(span_ns) AS median_span,
    avg(computing_ns) AS computing, avg(exposed_communication_ns) AS exposed_communication,
    avg(idle_ns - coalesce(lead_in_ns, 0)) AS free, sum(lead_in_ns) / count(*) AS before_first_kernel
FROM spans JOIN ranks USING (rank) WHERE rank IN (SELECT unnest($ranks)) GROUP BY rank
"""


@dataclass(frozen=True, eq=False)
class Side:
    run: RunData
    # The one rank that was chosen.
    rank: int | None

    @staticmethod
    def of(run: RunData, selection: Selection) -> Side:
        rank = selection.rank if selection.HasField("rank") else None
        if rank is not None and rank not in run.ranks:
            raise NotFoundError(f"run {run.name} has no capture of rank {rank}; it has {name_ranks(run.ranks)}")
        return Side(in_range(run), rank)

    @property
    def ranks(self) -> list[int]:
        return self.run.ranks if self.rank is None else [self.rank]

    @cached_property
    def by_rank(self) -> dict[int, dict[str, Any]]:
        return {row["rank"]: row for row in query_model(self.run, _RANK_MEANS, {"ranks": self.ranks}).to_pylist()}

    @property
    def step_count(self) -> int:
        return len({step for row in self.by_rank.values() for step in row["steps"]})

    @property
    def marks_steps(self) -> bool:
        return any(row["marks_steps"] or row["steps"] != [0] for row in self.by_rank.values())

    def times(self, measure: str) -> dict[int, float]:
        """By rank, where known."""
        return {rank: time for rank, row in self.by_rank.items() if (time := row[measure]) is not None}

    def mean(self, measure: str) -> float | None:
        return fmean(times.values()) if (times := self.times(measure)) else None

    def ranks_with(self, table: Table) -> list[int]:
        return sorted(self.by_rank.keys() & self.run.ranks_with(table))

    def rank_steps(self, ranks: list[int]) -> int:
        """What a sum over these ranks is divided by, to give the mean rank's step."""
        return sum(self.by_rank[rank]["step_count"] for rank in ranks)
