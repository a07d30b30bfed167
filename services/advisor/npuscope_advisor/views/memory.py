"""Each step's extremes of device memory."""

from collections.abc import Sequence

import numpy as np

from npuscope.model.steps.grids import Grid
from npuscope.store.run_data import RunData
from npuscope_advisor.views.rows import Rows

GIB = 2**30


def memory_peaks(run: RunData) -> Rows:
    return Rows.query(run, "SELECT * FROM memory_peaks")


def peak_bytes(run: RunData, column: str) -> Grid:
    """The highest of each rank's steps, as one column."""
    return np.asarray(run.derived(memory_peaks).grid(column).max(axis=1, keepdims=True))


def worst_place(run: RunData, values: Grid, ranks: Sequence[int]) -> int:
    """The row, among those of these ranks, with the highest value."""
    return int(np.argmax(np.where(np.isin(run.ranks, ranks), values.ravel(), -np.inf)))
