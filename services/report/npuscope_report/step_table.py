"""The steps of a report as a grid of ranks by steps, with NaN for what is unknown."""

from collections.abc import Sequence
from functools import cached_property
from math import nan

import numpy as np
from numpy.typing import NDArray

from npuscope.v1.breakdown_pb2 import StepBreakdown

Values = NDArray[np.float64]

# Each is a field of StepBreakdown, less its unit. The parts add up to the length.
PARTS = ("computing", "exposed_communication", "idle")
MEASURES = ("length", *PARTS, "communication", "lead_in")


class StepTable:
    def __init__(self, rows: Sequence[StepBreakdown]) -> None:
        ranks, rank_index = np.unique(np.array([row.rank for row in rows], np.int64), return_inverse=True)
        steps, step_index = np.unique(np.array([row.step for row in rows], np.int64), return_inverse=True)
        self.ranks: list[int] = ranks.tolist()
        self.steps: list[int] = steps.tolist()
        self.grids = {measure: np.full((len(ranks), len(steps)), nan) for measure in MEASURES}
        for measure, grid in self.grids.items():
            field = f"{measure}_ns"
            grid[rank_index, step_index] = [getattr(row, field) if row.HasField(field) else nan for row in rows]  # type: ignore[arg-type]
        # A first step may have no known lead-in, and its idle time then has none. Both means must cover the same steps.
        lead_in = self.grids["lead_in"]
        lead_in[np.isnan(lead_in) & ~np.isnan(self.grids["idle"]) & ~np.isnan(lead_in).all(axis=1, keepdims=True)] = 0

    @cached_property
    def rank_means(self) -> dict[str, Values]:
        return {measure: known_mean(grid, axis=1) for measure, grid in self.grids.items()}

    @cached_property
    def longest(self) -> int | None:
        """The index of the rank that sets the job's pace, from among those with a whole breakdown if there are any."""
        lengths = self.rank_means["length"]
        timed = lengths > 0
        split = timed & ~np.isnan(sum(self.rank_means[part] for part in PARTS))
        eligible = split if split.any() else timed
        return int(np.argmax(np.where(eligible, lengths, 0))) if eligible.any() else None


def known_mean(values: Values, axis: int = 0) -> Values:
    """NaN where no value is known."""
    counts = np.sum(~np.isnan(values), axis=axis)
    return np.asarray(np.nansum(values, axis=axis) / np.where(counts, counts, nan))
