"""Joins on NumPy columns. A join gives a row number for each row asked about, or NO_ROW."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

type Array = NDArray[Any]

NO_ROW = -1
_DEEPEST_NESTING = 64


@dataclass(frozen=True)
class Columns:
    """A record of equally long columns, which are indexed together."""

    def __len__(self) -> int:
        return len(getattr(self, fields(self)[0].name))

    def __getitem__(self, rows: Array) -> Self:
        return type(self)(*(getattr(self, column.name)[rows] for column in fields(self)))


@dataclass(frozen=True)
class Spans(Columns):
    """Intervals on host threads, both ends included."""

    thread: Array
    start: Array
    end: Array


def pick(values: Array, rows: Array, missing: Any = NO_ROW) -> Array:
    """The value at each row of a join."""
    return np.concatenate([values, np.array([missing], values.dtype)])[rows]


def find(keys: Array, wanted: Array) -> Array:
    """The first row that has each wanted key."""
    order = np.argsort(keys, kind="stable")
    place = np.searchsorted(keys[order], wanted)
    return np.where(pick(keys[order], place, 0) == wanted, pick(order, place), NO_ROW)


def latest(keys: Array, times: Array, wanted_keys: Array, wanted_times: Array) -> Array:
    """The latest row of each wanted key that is no later than the wanted time."""
    # Keys and times are replaced by their ranks, so that one integer orders both.
    distinct, moments, span = np.unique(keys), np.sort(times), len(times) + 1
    places = np.searchsorted(distinct, keys) * span + np.searchsorted(moments, times, side="right")
    wanted = np.searchsorted(distinct, wanted_keys) * span + np.searchsorted(moments, wanted_times, side="right")
    order = np.argsort(places, kind="stable")
    rows = pick(order, np.searchsorted(places[order], wanted, side="right") - 1)
    return np.where(pick(keys, rows, 0) == wanted_keys, rows, NO_ROW)


def enclosing(spans: Spans, threads: Array, times: Array) -> Array:
    """The innermost span around each moment."""
    found, pending = np.full(len(times), NO_ROW), np.arange(len(times))
    rows = np.lexsort((-spans.end, spans.start, spans.thread))
    for _ in range(_DEEPEST_NESTING):
        if not (len(rows) and len(pending)):
            break
        thread, end = spans.thread[rows], spans.end[rows]
        nearest = latest(thread, spans.start[rows], threads[pending], times[pending])
        inside = (nearest != NO_ROW) & (times[pending] <= end[nearest])
        found[pending[inside]] = rows[nearest[inside]]
        # A moment past the nearest span can still lie in one that has others inside it.
        pending = pending[~inside & (nearest != NO_ROW)]
        rows = rows[:-1][(thread[1:] == thread[:-1]) & (end[1:] <= end[:-1])]
    return found


def pair_up(keys: Array, times: Array, is_end: Array) -> tuple[Array, Array]:
    """The rows of each start and of the end that directly follows it under the same key."""
    order = np.lexsort((times, keys))
    first, second = order[:-1], order[1:]
    paired = (keys[first] == keys[second]) & ~is_end[first] & is_end[second]
    return first[paired], second[paired]


def count_within(keys: Array) -> Array:
    """For each row, how many earlier rows have its key."""
    order = np.argsort(keys, kind="stable")
    counts = np.empty(len(keys), np.int64)
    counts[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return counts


def ranges(starts: Array, lengths: Array) -> Array:
    """The numbers of several ranges, one range after another."""
    return np.asarray(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))


def has_any(rows: Array, row_count: int) -> Array:
    """Whether a join found each row of its table at all."""
    return np.bincount(rows[rows != NO_ROW], minlength=row_count) > 0


def labels(codes: Array, name_of: Callable[[int], str | None]) -> pa.Array:
    """Names each distinct code once."""
    encoded = pa.array(codes).dictionary_encode()
    names = pa.array([name_of(code) for code in encoded.dictionary.to_pylist()], pa.string())
    return names.dictionary_encode().take(encoded.indices)


def named_as(codes: Array, name_of: Callable[[int], str | None], accept: Callable[[str], bool]) -> Array:
    """Whether the name of each code is accepted."""
    return np.isin(codes, np.array([c for c in np.unique(codes) if accept(name_of(int(c)) or "")], codes.dtype))
