"""Sets of time intervals, for unions and overlaps without a loop per event."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

Times = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Intervals:
    """Disjoint half-open intervals in ascending order."""

    starts: Times
    ends: Times

    @staticmethod
    def union_of(starts: ArrayLike, ends: ArrayLike) -> Intervals:
        first, last = np.asarray(starts, np.int64), np.asarray(ends, np.int64)
        lasting = last > first
        first, last = first[lasting], last[lasting]
        order = first.argsort(kind="stable")
        first, reach = first[order], np.maximum.accumulate(last[order])
        opens = np.ones(len(first), bool)
        opens[1:] = first[1:] > reach[:-1]
        return Intervals(first[opens], reach[np.concatenate([opens[1:], opens[:1]])])

    def __len__(self) -> int:
        return len(self.starts)

    def __or__(self, other: Intervals) -> Intervals:
        return Intervals.union_of(np.concatenate([self.starts, other.starts]), np.concatenate([self.ends, other.ends]))

    def __sub__(self, other: Intervals) -> Intervals:
        if not (self and other):
            return self
        bounds = int(self.starts[0]), int(self.ends[-1])
        return (self.gaps(*bounds) | other).gaps(*bounds)

    def __and__(self, other: Intervals) -> Intervals:
        return self - (self - other)

    def gaps(self, start: int, end: int) -> Intervals:
        """What is left of [start, end) outside these intervals."""
        first = np.maximum(np.concatenate([[start], self.ends]), start)
        last = np.minimum(np.concatenate([self.starts, [end]]), end)
        return Intervals(first[last > first], last[last > first])

    @property
    def total(self) -> int:
        return int(self._running_total[-1])

    def covered_until(self, times: ArrayLike) -> Times:
        """How much of the set lies before each time."""
        moments = np.asarray(times, np.int64)
        if not self:
            return np.zeros_like(moments)
        begun = self.starts.searchsorted(moments, side="right")
        still_to_run = np.where(begun > 0, np.maximum(self.ends[begun - 1] - moments, 0), 0)
        return np.asarray(self._running_total[begun] - still_to_run)

    def covered(self, starts: ArrayLike, ends: ArrayLike) -> Times:
        """How much of each [start, end) the set covers."""
        return self.covered_until(ends) - self.covered_until(starts)

    @cached_property
    def _running_total(self) -> Times:
        return np.concatenate([np.zeros(1, np.int64), np.cumsum(self.ends - self.starts)])
