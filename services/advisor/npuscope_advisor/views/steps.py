"""Every rank's steps, as grids with a row per rank and a column per step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from npuscope.store.run_data import RunData
from npuscope.tables.steps import STEPS

type Grid = NDArray[np.float64]
type Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Steps:
    """The times are NaN where they are unknown."""

    run: RunData

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.run.ranks), len(self.run.steps)

    def grid(self, rows: pa.Table, values: str | ArrayLike) -> Grid:
        """Adds up a column, or one value per row, by the rows' `rank` and `step`."""
        numbers = np.asarray(rows[values] if isinstance(values, str) else values, np.float64)
        size = self.shape[0] * self.shape[1]
        sums = np.bincount(self._cells(rows["rank"], rows["step"]), np.where(np.isnan(numbers), 0, numbers), size + 1)
        return sums[:size].astype(np.float64).reshape(self.shape)

    def of_ranks(self, ranks: Iterable[int]) -> Mask:
        """True in each step that these ranks have."""
        return np.asarray(np.isin(self.run.ranks, list(ranks))[:, None] & self.exists)

    def ranks_where(self, found: Mask) -> list[int]:
        """The ranks for which it is true in any step."""
        return [self.run.ranks[row] for row in np.flatnonzero((found & self.exists).any(axis=1))]

    def mean(self, values: Grid, ranks: Iterable[int]) -> float:
        """Per step and rank, over these ranks' steps; 0 if none has a value."""
        known = values[self.of_ranks(ranks) & ~np.isnan(values)]
        return float(known.mean()) if len(known) else 0.0

    def rank_means(self, values: Grid) -> Grid:
        """Each rank's mean over its steps, as one column."""
        known = self.exists & ~np.isnan(values)
        totals = np.where(known, values, 0).sum(axis=1, keepdims=True)
        return np.asarray(totals / np.maximum(known.sum(axis=1, keepdims=True), 1))

    def ranks_over(self, costs: Grid, ratio: float, of: Grid | None = None) -> list[int]:
        """The ranks on which the costs are more than this share of the mean step, or of other times."""
        whole = np.maximum(self.rank_means(self.length_ns if of is None else of), 0)
        return self.ranks_where(self.rank_means(costs) > ratio * whole)

    @cached_property
    def exists(self) -> Mask:
        return ~np.isnan(self._laid_out(self._table["step"]))

    @cached_property
    def length_ns(self) -> Grid:
        """The span on the device; without device times, the span on the host."""
        parts = self.computing_ns + self.exposed_communication_ns + self.free_ns
        spans = np.where(np.isnan(parts), self._between("start_ns", "end_ns"), parts)
        return np.where(np.isnan(spans), self._between("host_start_ns", "host_end_ns"), spans)

    @cached_property
    def computing_ns(self) -> Grid:
        return self._laid_out(self._table["computing_ns"])

    @cached_property
    def communication_ns(self) -> Grid:
        return self._laid_out(self._table["communication_ns"])

    @cached_property
    def exposed_communication_ns(self) -> Grid:
        return self._laid_out(self._table["exposed_communication_ns"])

    @cached_property
    def free_ns(self) -> Grid:
        return self._laid_out(self._table["free_ns"])

    @cached_property
    def lead_in_ns(self) -> Grid:
        """Idle time before the first kernel. While the device still runs the step before, it is not idle."""
        preparing = self._laid_out(self._table["preparing_ns"])
        origin = pc.min(self._table["start_ns"])
        starts, ends = (self._laid_out(pc.subtract(self._table[name], origin)) for name in ("start_ns", "end_ns"))
        since_previous = starts[:, 1:] - ends[:, :-1]
        preparing[:, 1:] = np.where(since_previous < preparing[:, 1:], since_previous, preparing[:, 1:])
        return np.maximum(preparing, 0)

    @property
    def _table(self) -> pa.Table:
        return self.run.database_tables[STEPS]

    def _cells(self, ranks: pa.Array, steps: pa.Array) -> NDArray[np.int64]:
        """Each row's place in a flattened grid; one past the end for a row outside every step."""
        rows = pc.index_in(ranks, pa.array(self.run.ranks, pa.int64())).cast(pa.int64())
        columns = pc.index_in(steps, pa.array(self.run.steps, pa.int64())).cast(pa.int64())
        places = pc.add(pc.multiply(rows, self.shape[1]), columns)
        return np.asarray(pc.fill_null(places, self.shape[0] * self.shape[1]), np.int64)

    def _between(self, start: str, end: str) -> Grid:
        return self._laid_out(pc.subtract(self._table[end], self._table[start]))

    def _laid_out(self, values: pa.ChunkedArray) -> Grid:
        flat = np.full(self.shape[0] * self.shape[1] + 1, np.nan)
        flat[self._cells(self._table["rank"], self._table["step"])] = np.asarray(values, np.float64)
        return flat[:-1].reshape(self.shape)
