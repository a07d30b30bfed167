"""Ops, queue marks, garbage collections and Python frames, as rows of `host_spans`."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from npuscope.tables.host import HOST_SPANS
from npuscope.tables.schema import LABEL
from npuscope_parser.columns import bounds, map_labels, take_or_null, to_numpy
from npuscope_parser.readers.raw.arrays import Array, Spans, find, pair_up
from npuscope_parser.readers.raw.files.folder import Problems, select
from npuscope_parser.readers.raw.files.layouts import record_type
from npuscope_parser.readers.raw.framework.clock import Timing
from npuscope_parser.readers.raw.framework.records import read_flat_records, read_records

# By the size of an op's fixed part, which grew by a byte: the type of its stack text.
_STACK_TYPES = {58: 8, 57: 6}
_OPS = [record_type(size, start=(0, "<i8"), end=(8, "<i8"), thread=(32, "<i8")) for size in _STACK_TYPES]
_MARK = record_type(40, time=(0, "<i8"), category=(8, "<u8"), correlation=(16, "<i8"), thread=(24, "<i8"))
_COLLECTION = record_type(24, process=(0, "<i8"), start=(8, "<i8"), end=(16, "<i8"))
_FRAME_EVENT = record_type(33, time=(0, "<i8"), thread=(8, "<i8"), key=(24, "<u8"), event=(32, "u1"))
_FRAME_NAME = record_type(8, key=(0, "<u8"))
_ENQUEUE_END, _DEQUEUE_END = 1, 3
_MODULE_MARK = "######"


def read_ops(path: Path, timing: Timing, problems: Problems) -> pa.Table:
    records = read_records(path, _OPS, problems)
    fixed, name = records.fixed, records.name_type
    texts = {"name": name, "input_dtypes": name + 1, "input_shapes": name + 2, "stack": _STACK_TYPES[fixed.itemsize]}
    rows = np.flatnonzero(timing.possible(path, problems, fixed["start"], fixed["end"]))
    columns = {column: records.text(text_type).take(rows) for column, text_type in texts.items()}
    return _table("op", Spans(fixed["thread"], fixed["start"], fixed["end"])[rows], timing, **columns)


def read_queue(path: Path, timing: Timing, problems: Problems) -> tuple[pa.Table, pa.Table, Array]:
    """The enqueues, the dequeues, and the row of each dequeue's enqueue."""
    records = read_records(path, [_MARK], problems)
    names = records.text(records.name_type)
    usable = timing.possible(path, problems, records.fixed["time"], records.fixed["time"])
    problems.count(path, "unknown_records", (records.fixed["category"] > _DEQUEUE_END).sum())
    tables, correlations = [], []
    for kind, end_category in (("enqueue", _ENQUEUE_END), ("dequeue", _DEQUEUE_END)):
        own = usable & np.isin(records.fixed["category"], (end_category - 1, end_category))
        marks, own_names = select(records.fixed, own), names.filter(own)
        keys = marks["thread"] << 32 | to_numpy(own_names.indices, 0)
        first, last = pair_up(keys, marks["time"], marks["category"] == end_category)
        spans = Spans(marks["thread"][first], marks["time"][first], marks["time"][last])
        tables.append(_table(kind, spans, timing, name=map_labels(own_names.take(last), f"{kind.title()}@".__add__)))
        correlations.append(marks["correlation"][last])
    return tables[0], tables[1], find(*correlations)


def read_collections(path: Path, timing: Timing, problems: Problems) -> pa.Table:
    records = read_flat_records(path, _COLLECTION, problems)
    spans = Spans(records["process"], records["start"], records["end"])
    spans = spans[timing.possible(path, problems, spans.start, spans.end)]
    return _table("gc", spans, timing, name=pa.repeat(pa.scalar("GC", LABEL), len(spans)))


def read_frames(path: Path, names_path: Path, timing: Timing, problems: Problems) -> pa.Table:
    events = read_flat_records(path, _FRAME_EVENT, problems)
    possible = timing.possible(path, problems, events["time"], events["time"])
    is_whole = possible.all() and events.nbytes == path.stat().st_size
    events, stretch = select(events, possible), np.cumsum(~possible)[possible]
    order = np.lexsort((events["time"], events["thread"]))
    thread, time, returns = events["thread"][order], events["time"][order], events["event"][order] % 2 == 1
    # A call and its return are neighbours among the events of their thread and depth.
    depth = np.cumsum(np.where(returns, -1, 1)) + returns
    first, last = pair_up(thread << 32 | depth + len(depth), np.arange(len(depth)), returns)
    # Where events are lost, a call's return may be among them.
    calls = np.flatnonzero(~returns) if is_whole else first[stretch[order[first]] == stretch[order[last]]]
    # A frame that never returned lasts until its thread's last event.
    ends = time[np.searchsorted(thread, thread, side="right") - 1]
    ends[first] = time[last]
    known = read_records(names_path, [_FRAME_NAME], problems)
    names = take_or_null(
        map_labels(known.text(known.name_type), _frame_name), find(known.fixed["key"], events["key"][order])
    )
    calls = calls[np.asarray(names.is_valid())[calls]]
    return _table("python", Spans(thread, time, ends)[calls], timing, name=names.take(calls))


def _frame_name(text: str) -> str:
    name, is_module, _ = text.partition(_MODULE_MARK)
    return f"nn.Module: {name}" if is_module else name


def _table(kind: str, spans: Spans, timing: Timing, **texts: pa.Array) -> pa.Table:
    start_ns = timing.clock.to_ns(spans.start)
    times = {"start_ns": start_ns, "duration_ns": timing.clock.to_ns(spans.end) - start_ns}
    return HOST_SPANS.of(
        {**times, **texts, "thread": spans.thread, "kind": pa.repeat(pa.scalar(kind, LABEL), len(spans))}
    )


def spans_of(table: pa.Table) -> Spans:
    return Spans(to_numpy(table["thread"]), *bounds(table))
