"""Leaves out values that no job can have, before they size an array or overflow a sum."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import MOST_RANKS
from npuscope.problems.phrases import phrase
from npuscope.runs.names import RUN_NAME_RULE, is_run_name
from npuscope.store.consistency import CLOCK_SLACK_NS
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNELS
from npuscope.tables.job import RANKS
from npuscope.tables.schema import INTEGER, REAL, Table
from npuscope.translation import Phrase
from npuscope_parser.columns import bounds, extremes, take, to_numpy

_TIMED_TABLES = (KERNELS, COMM_OPS)
_LONGEST_NS = 30 * 86_400 * 10**9
_LONGEST_TEXT_BYTES = 255
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")
# Leaves room for a counter that overshoots, and none for a percentage.
_MOST_RATIO = 2
# A few can overlap, as when a kernel is launched early or runs in parts.
_MOST_OVERTAKING_EVENTS = 32
_RANKS = range(MOST_RANKS)
_SIZES = range(MOST_RANKS + 1)
# Up to the year 2116, so that two can be added.
_MOMENTS = range(2**62)
_MOMENT_ENDINGS = ("start_ns", "end_ns", "time_ns", "host_ns", "allocated_ns", "released_ns")
# The first entry that has the end of a column's name counts.
_POSSIBLE = {
    ("rank", "peer", "stage"): _RANKS,
    ("_size", "stage_count"): _SIZES,
    _MOMENT_ENDINGS: _MOMENTS,
    ("duration_ns",): range(_LONGEST_NS),
    # A difference of rounded times can fall just below 0.
    ("computing_ns", "communication_ns", "free_ns"): range(-1_000, _LONGEST_NS),
    ("_ns",): range(-_LONGEST_NS, _LONGEST_NS),
    ("packet_bytes",): range(2**36),
    ("packet_count",): range(2**20),
    ("device_id", "level", "core_count", "block_count", "_mhz"): range(-(2**31), 2**31),
    ("_bytes", "_count", "step", "iteration"): range(-(2**48), 2**48),
}


def plausible_rows(table: Table, rows: pa.Table) -> tuple[pa.Table, list[Phrase]]:
    """The rows that can be true, and a message for each column that had others."""
    messages = []
    for name, possible in _checked_columns(table).items():
        if (wrong := _wrong_values(rows[name], possible)) is None:
            continue
        value, count = str(rows[name].filter(wrong)[0].as_py()), pc.sum(wrong).as_py()
        messages.append(phrase("impossible_rows", name=name, value=value, table=table.name, count=count))
        rows = rows.filter(pc.invert(wrong))
    if table in _TIMED_TABLES and len(overlong := _outlasting_their_stream(rows)):
        value = str(rows["duration_ns"][overlong[0]])
        messages.append(phrase("overlong_rows", value=value, table=table.name, count=len(overlong)))
        rows = take(rows, np.delete(np.arange(len(rows)), overlong))
    for name in _ratio_columns(table):
        rows, wrong_ratios = _without_wrong_ratios(table, rows, name)
        if len(wrong_ratios):
            value = f"{wrong_ratios[0]:g}"
            messages.append(phrase("impossible_values", name=name, value=value, count=len(wrong_ratios)))
    return rows, messages


def _outlasting_their_stream(events: pa.Table) -> np.ndarray:
    """The rows that are still running when many later ones on their stream have ended. A stream runs one at a time."""
    count = _MOST_OVERTAKING_EVENTS
    if len(events) <= count or events["stream"].null_count == len(events) or events["start_ns"].null_count:
        return np.empty(0, np.int64)
    (starts, ends), streams = bounds(events), to_numpy(events["stream"])
    if "is_p2p" in events.column_names:
        # One thread can have many sends and receives open.
        streams = np.where(np.asarray(pc.fill_null(events["is_p2p"], False)), -1, streams)
    order = np.lexsort((starts, streams))
    rows, later = order[:-count], order[count:]
    is_overtaken = (starts[rows] < starts[later]) & (ends[rows] > ends[later])
    return np.asarray(rows[is_overtaken & (streams[rows] == streams[later]) & (streams[rows] >= 0)])


@cache
def _ratio_columns(table: Table) -> list[str]:
    return [column.name for column in table.columns if column.type == REAL and column.name.endswith("_ratio")]


def _without_wrong_ratios(table: Table, rows: pa.Table, name: str) -> tuple[pa.Table, np.ndarray]:
    """The row's times still hold. NaN, the result of 0 in 0 cycles, is unknown without being wrong."""
    ratios = np.asarray(rows[name])
    is_unknown = ~((ratios >= 0) & (ratios <= _MOST_RATIO))
    if np.count_nonzero(is_unknown) == rows[name].null_count:
        return rows, ratios[:0]
    return table.with_column(rows, name, pa.array(ratios, mask=is_unknown)), ratios[is_unknown & ~np.isnan(ratios)]


def plausible_facts(facts: Mapping[str, Any]) -> tuple[dict[str, Any], list[Phrase]]:
    """The facts that can be true, and a message for each of the others."""
    kept, messages = {}, []
    for name, value in facts.items():
        if name == "run_name" and isinstance(value, str) and value and not is_run_name(value):
            messages.append(phrase("unusable_run_name", reason=RUN_NAME_RULE))
        elif value is None or _is_possible(name, value):
            kept[name] = value
        else:
            messages.append(phrase("impossible_fact", name=name, value=repr(value)[:40]))
    return kept, messages


def _is_possible(name: str, value: object) -> bool:
    if RANKS.schema.field(name).type == INTEGER:
        return type(value) is int and value in _checked_columns(RANKS)[name]
    # PostgreSQL can neither hold a NUL nor index a long text.
    return isinstance(value, str) and not _UNSTORABLE.search(value) and len(value.encode()) <= _LONGEST_TEXT_BYTES


@cache
def _checked_columns(table: Table) -> dict[str, range]:
    names = [column.name for column in table.columns if column.type == INTEGER]
    return {name: _POSSIBLE[endings] for endings in reversed(_POSSIBLE) for name in names if name.endswith(endings)}


def _wrong_values(column: pa.ChunkedArray, possible: range) -> pa.ChunkedArray | None:
    """None if all are right. The moments of one capture also lie close together."""
    if not (found := extremes(column)):
        return None
    lowest, highest = found
    if possible is _MOMENTS and highest - lowest > _LONGEST_NS:
        middle = pc.quantile(column, interpolation="higher")[0].as_py()
        if middle in possible:
            possible = range(max(middle - _LONGEST_NS, 0), min(middle + _LONGEST_NS, possible.stop))
    if lowest in possible and highest in possible:
        return None
    return pc.fill_null(pc.or_(pc.less(column, possible.start), pc.greater_equal(column, possible.stop)), False)


def distance_from(kept: Mapping[Table, Sequence[pa.Table]], found: Mapping[Table, pa.Table]) -> int:
    """How far a file's device events lie from those read before, if it must be from another capture; else 0."""
    theirs = _window(found[table] for table in _TIMED_TABLES if table in found)
    ours = theirs and _window(part for table in _TIMED_TABLES for part in kept.get(table, ()))
    apart_ns = max(ours[0], theirs[0]) - min(ours[1], theirs[1]) if ours and theirs else 0
    return apart_ns if apart_ns > CLOCK_SLACK_NS else 0


def _window(tables: Iterable[pa.Table]) -> tuple[int, int] | None:
    bounds = [bound for table in tables for bound in extremes(table["start_ns"]) or ()]
    return (min(bounds), max(bounds)) if bounds else None
