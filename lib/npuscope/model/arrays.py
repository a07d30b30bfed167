"""Grouped operations on NumPy arrays. Groups are numbered from 0."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Ids = NDArray[np.int64]
Values = NDArray[np.float64]
Flags = NDArray[np.bool_]

# Turns a median absolute deviation into a normal distribution's standard deviation.
MAD_TO_SIGMA = 1.4826


def group_ids(*keys: Ids | Flags) -> Ids:
    """One number for each distinct combination of the keys, which must not be negative."""
    combined = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        size = int(key.max(initial=0)) + 1
        if (int(combined.max(initial=0)) + 1) * size >= 2**62:
            combined = _renumbered(combined)
        combined = combined * size + key
    return _renumbered(combined)


def _renumbered(values: Ids) -> Ids:
    # Counting is several times quicker than hashing, where the values leave room for it.
    if values.max(initial=0) <= 2 * len(values):
        return np.asarray((np.cumsum(np.bincount(values) > 0) - 1)[values])
    return np.asarray(pa.array(values).dictionary_encode().indices, np.int64)


def group_count(groups: Ids) -> int:
    return int(groups.max(initial=-1)) + 1


def ordinals(groups: Ids) -> Ids:
    """Each row's place among the rows of its group."""
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)
    places = np.empty(len(groups), np.int64)
    places[order] = np.arange(len(groups)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places


def previous_rows(groups: Ids) -> Ids:
    """The row before each one in its group, or -1."""
    order = np.argsort(groups, kind="stable")
    previous = np.full(len(groups), -1)
    follows = groups[order[1:]] == groups[order[:-1]]
    previous[order[1:][follows]] = order[:-1][follows]
    return previous


def last_flagged(flags: Flags) -> Ids:
    """The nearest flagged row before each row, or -1."""
    return np.append(-1, np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1)))[:-1]


def group_sum(groups: Ids, values: Values | Ids | Flags, count: int = 0) -> Values:
    return np.bincount(groups, values, count).astype(np.float64, copy=False)


def group_mean(groups: Ids, values: Values) -> Values:
    """NaN is skipped, and is the mean of nothing."""
    return ratio(group_sum(groups, np.nan_to_num(values)), group_sum(groups, ~np.isnan(values)), np.nan)


def group_max(groups: Ids, values: Values, count: int = 0) -> Values:
    highest = np.full(max(count, group_count(groups)), -np.inf)
    np.maximum.at(highest, groups, values)
    return highest


def group_min(groups: Ids, values: Values, count: int = 0) -> Values:
    return -group_max(groups, -values, count)


def group_argmax(groups: Ids, values: Values, count: int = 0) -> Ids:
    """The row with each group's highest value, or -1."""
    highest = group_max(groups, values, count)
    rows = np.flatnonzero(values == highest[groups])
    best = np.full(len(highest), -1)
    best[groups[rows]] = rows
    return best


def group_median(groups: Ids, values: Values, count: int = 0) -> Values:
    """The lower median, so that of two the quicker sets the norm. NaN is skipped, and is the median of nothing."""
    known = ~np.isnan(values)
    sizes = np.bincount(groups[known], minlength=max(count, group_count(groups)))
    by_value = np.flatnonzero(known)[np.argsort(values[known])]
    ordered = np.append(values[by_value[np.argsort(groups[by_value], kind="stable")]], np.nan)
    return np.asarray(ordered[np.where(sizes > 0, np.cumsum(sizes) - sizes + (sizes - 1) // 2, -1)])


def lower_median(values: Values) -> float:
    return float(group_median(np.zeros(values.size, np.int64), values.ravel(), 1)[0])


def robust_sigma(values: Values) -> float:
    """The spread of the bulk of the values, which a few outliers do not widen."""
    return float(np.nan_to_num(MAD_TO_SIGMA * lower_median(np.abs(values - lower_median(values)))))


def ratio(numerator: Values, denominator: Values, otherwise: float = 0.0) -> Values:
    result = np.full(np.broadcast_shapes(numerator.shape, denominator.shape), otherwise, np.float64)
    return np.asarray(np.divide(numerator, denominator, out=result, where=denominator > 0))


def rows_by_group(groups: Ids, count: int) -> list[Ids]:
    """Each group's rows, in order. A row of group -1 is in none."""
    order = np.argsort(groups, kind="stable")
    return np.split(order, np.searchsorted(groups[order], np.arange(count)))[1:]


def row_means(grid: Values) -> Values:
    """NaN is skipped, and is the mean of nothing."""
    return ratio(np.nansum(grid, axis=1), 1.0 * (~np.isnan(grid)).sum(axis=1), np.nan)
