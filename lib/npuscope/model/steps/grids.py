"""Every rank's steps, as grids with a row per rank and a column per step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from npuscope.model.steps.times import step_times
from npuscope.store.run_data import RunData

type Grid = NDArray[np.float64]
type Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Steps:
    """The times are those of the view `step_times`, and NaN where they are unknown."""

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

    def worst(self, values: Grid, ranks: Iterable[int]) -> float:
        """Per step, on the one of these ranks that has most in that step; 0 if none has a value."""
        known = self.of_ranks(ranks) & ~np.isnan(values)
        highest = values.max(axis=0, where=known, initial=0)[known.any(axis=0)]
        return float(highest.mean()) if len(highest) else 0.0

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
    def step_ns(self) -> float:
        """The job's step: the mean length on the rank where that is longest. 0 if it is unknown."""
        return float(self.rank_means(self.length_ns).max(initial=0))

    @cached_property
    def length_ns(self) -> Grid:
        return self._laid_out(self._table["length_ns"])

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
    def idle_ns(self) -> Grid:
        return self._laid_out(self._table["idle_ns"])

    @cached_property
    def lead_in_ns(self) -> Grid:
        return self._laid_out(self._table["lead_in_ns"])

    @property
    def _table(self) -> pa.Table:
        return self.run.derived(step_times)

    def _cells(self, ranks: pa.Array, steps: pa.Array) -> NDArray[np.int64]:
        """Each row's place in a flattened grid; one past the end for a row outside every step."""
        rows = pc.index_in(ranks, pa.array(self.run.ranks, pa.int64())).cast(pa.int64())
        columns = pc.index_in(steps, pa.array(self.run.steps, pa.int64())).cast(pa.int64())
        places = pc.add(pc.multiply(rows, self.shape[1]), columns)
        return np.asarray(pc.fill_null(places, self.shape[0] * self.shape[1]), np.int64)

    def _laid_out(self, values: pa.ChunkedArray) -> Grid:
        flat = np.full(self.shape[0] * self.shape[1] + 1, np.nan)
        flat[self._cells(self._table["rank"], self._table["step"])] = np.asarray(values, np.float64)
        return flat[:-1].reshape(self.shape)
