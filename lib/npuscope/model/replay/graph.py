"""Longest paths through a graph of dependencies, a level of independent nodes at a time."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from npuscope.model.arrays import Ids, Values


class DependencyGraph:
    def __init__(self, sources: Ids, targets: Ids, measured_times: Values) -> None:
        """`measured_times`, one per node, decide where to cut a cycle that imprecise clocks have made."""
        self._node_count = len(measured_times)
        level = _levels(sources, targets, measured_times)
        forward = np.flatnonzero(level[sources] < level[targets])
        self._edges = forward[np.argsort(level[targets[forward]] * self._node_count + targets[forward])]
        self._sources, ordered_targets = sources[self._edges], targets[self._edges]
        first_edges = np.flatnonzero(np.diff(ordered_targets, prepend=-1))
        self._targets = ordered_targets[first_edges]
        self._first_edges = np.append(first_edges, len(self._edges))
        self._level_bounds = [*np.flatnonzero(np.diff(level[self._targets], prepend=-1)).tolist(), len(self._targets)]

    def times(self, weights: Values) -> Values:
        """Each node's time: the latest, over its edges, of the source's time plus the weight. A column per case."""
        ordered = weights[self._edges]
        times = np.zeros((self._node_count, weights.shape[1]))
        for first, stop in pairwise(self._level_bounds):
            bounds = self._first_edges[first : stop + 1]
            edges = slice(bounds[0], bounds[-1])
            reached = times[self._sources[edges]] + ordered[edges]
            times[self._targets[first:stop]] = np.maximum.reduceat(reached, bounds[:-1] - bounds[0])
        return times


def _levels(sources: Ids, targets: Ids, measured_times: Values) -> Ids:
    count = len(measured_times)
    targets_by_source = targets[np.argsort(sources, kind="stable")]
    out_degree = np.bincount(sources, minlength=count)
    edge_ends = np.cumsum(out_degree)
    waiting_for = np.bincount(targets, minlength=count)
    level = np.full(count, -1)
    ready, depth, placed = np.flatnonzero(waiting_for == 0), 0, 0
    earliest_unplaced = _earliest_unplaced(level, measured_times)
    while placed < count:
        if not len(ready):
            ready = np.array([next(earliest_unplaced)])
        level[ready], depth, placed = depth, depth + 1, placed + len(ready)
        degrees = out_degree[ready]
        offsets = np.cumsum(degrees)
        reached = targets_by_source[np.repeat(edge_ends[ready] - offsets, degrees) + np.arange(offsets[-1])]
        np.subtract.at(waiting_for, reached, 1)
        ready = np.unique(reached[(waiting_for[reached] == 0) & (level[reached] < 0)])
    return level


def _earliest_unplaced(level: Ids, measured_times: Values) -> Iterator[int]:
    """Follows `level` as it is filled in. Most graphs have no cycle, and never start this."""
    yield from (node for node in np.argsort(measured_times, kind="stable").tolist() if level[node] < 0)
