"""Groups events, as Arrow does, but also finds each group's longest event."""

from collections.abc import Sequence

import numpy as np

from npuscope.intervals import Times
from npuscope_parser.columns import Column, encoded, starts_of_runs, to_numpy


def codes_of(column: Column) -> Times:
    """A small number for each distinct value; 0 for null."""
    return to_numpy(encoded(column).indices) + 1


class Buckets:
    """Events that share their keys. There must be at least one event."""

    def __init__(self, keys: Sequence[Times], durations: Times) -> None:
        combined = np.ravel_multi_index(tuple(keys), [int(key.max()) + 1 for key in keys])
        self._order = np.argsort(combined, kind="stable")
        self._firsts = starts_of_runs(combined[self._order]).nonzero()[0]
        self.counts = np.append(self._firsts[1:], len(durations)) - self._firsts
        is_longest = durations[self._order] == np.repeat(self.reduce(np.maximum, durations), self.counts)
        self.longest_rows = np.maximum.reduceat(np.where(is_longest, self._order, 0), self._firsts)

    def reduce(self, function: np.ufunc, values: Times) -> Times:
        return np.asarray(function.reduceat(values[self._order], self._firsts))

    def sum(self, values: Times) -> Times:
        return self.reduce(np.add, values)
