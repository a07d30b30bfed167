"""Operations on Arrow columns that readers and derivations share."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

from npuscope.intervals import Intervals, Times

type Column = pa.Array | pa.ChunkedArray
# A flag for each row. NumPy combines these in a fraction of the time that a call to Arrow takes.
type Mask = NDArray[np.bool_]


def to_numpy(column: Column, null: int = -1) -> Times:
    known = pc.coalesce(column, _scalar(null, column.type)) if column.null_count else column
    return np.asarray(known.to_numpy(), np.int64)


_scalar = lru_cache(maxsize=64)(pa.scalar)


def from_numpy(values: Times) -> pa.Array:
    """Null where a value is negative."""
    return pa.array(values, pa.int64(), mask=values < 0)


def extremes(column: Column) -> tuple[int, int] | None:
    """The lowest and highest integer; None without any."""
    if column.null_count == len(column):
        return None
    values = (column.drop_null() if column.null_count else column).to_numpy()
    return int(values.min()), int(values.max())


def by_start(events: pa.Table) -> pa.Table:
    """Most sources are in order already, and sorting would copy every column."""
    starts = to_numpy(events["start_ns"])
    is_in_order = not events["start_ns"].null_count and (starts[1:] >= starts[:-1]).all()
    return events if is_in_order else events.sort_by("start_ns")


def bounds(events: pa.Table) -> tuple[Times, Times]:
    starts = to_numpy(events["start_ns"])
    return starts, starts + to_numpy(events["duration_ns"], 0)


def union(events: pa.Table) -> Intervals:
    return Intervals.union_of(*bounds(events))


def with_known(rows: pa.Table, name: str) -> pa.Table:
    """The rows that have a value in this column."""
    return rows.filter(pc.is_valid(rows[name])) if rows[name].null_count else rows


def where(rows: pa.Table, mask: Mask) -> pa.Table:
    chosen = mask.nonzero()[0]
    if len(chosen) in (0, len(rows)):
        return rows.slice(0, len(chosen))
    return take(rows, chosen)


def take(values: pa.Table | Column, rows: NDArray[np.integer[Any]]) -> Any:
    """Arrow's method of this name takes twice as long on a few rows."""
    return pc.call_function("take", [values, pa.array(rows)])


def take_or_null(values: pa.Table | Column, rows: Times) -> Any:
    """Null where a row is negative."""
    return values.take(from_numpy(rows))


def one_of(column: Column, values: Collection[str]) -> Mask:
    """For a column with few distinct texts."""
    return _by_label(column, lambda labels: [label in values for label in labels.to_pylist()])


def map_labels(column: Column, convert: Callable[[Any], str | None]) -> pa.Array:
    """Converts each distinct value once."""
    labels = encoded(column)
    converted = pa.array([convert(text) for text in labels.dictionary.to_pylist()], pa.string()).dictionary_encode()
    return converted.take(labels.indices)


def matches(column: Column, pattern: str) -> Mask:
    """Whether each text has the RE2 pattern in it. Each distinct text is searched once."""
    return _by_label(column, lambda labels: pc.match_substring_regex(labels, pattern).to_numpy(zero_copy_only=False))


def _by_label(column: Column, test: Callable[[pa.Array], ArrayLike]) -> Mask:
    labels = encoded(column)
    # The last place is that of null.
    passed = np.zeros(len(labels.dictionary) + 1, bool)
    passed[:-1] = test(labels.dictionary)
    return passed[to_numpy(labels.indices)]


def encoded(column: Column) -> pa.DictionaryArray:
    array = as_array(column)
    return array if isinstance(array, pa.DictionaryArray) else array.dictionary_encode()


def as_array(column: Column) -> pa.Array:
    """Arrow would copy even a lone chunk."""
    if isinstance(column, pa.ChunkedArray):
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    return column


def starts_of_runs(*keys: Times) -> Mask:
    """The rows that differ from the one before."""
    differs = np.zeros(len(keys[0]), bool)
    differs[:1] = True
    for key in keys:
        differs[1:] |= key[1:] != key[:-1]
    return differs


def aggregate(table: pa.Table, keys: Sequence[str], **functions: str) -> pa.Table:
    """One row per key, in order of first appearance. Each named column keeps its name."""
    grouped = table.group_by(list(keys), use_threads=False).aggregate(list(functions.items()))
    return grouped.rename_columns([*keys, *functions])
