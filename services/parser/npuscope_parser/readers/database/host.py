"""What the profiler's database holds of the host."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.schema import LABEL, Table
from npuscope_parser.columns import Column, map_labels, matches, one_of, to_numpy, where
from npuscope_parser.readers.database.device import read_spans
from npuscope_parser.readers.database.sqlite_file import SqliteFile
from npuscope_parser.readers.values import without_line_breaks

# What a trace puts before the name of a call to each layer.
_LAYERS = {"acl": "AscendCL", "runtime": "Runtime", "node": "Node", "model": "Model", "hccl": "Hccl"}
# The framework's types of call, which older versions leave out of their list of types.
_QUEUE_TYPE, _PYTHON_TYPE = 50002, 50003
_KINDS = pa.array(["op", "python", "enqueue", "dequeue"])
# A global thread id has the process id in its upper half.
_THREAD_MASK = 2**32 - 1


def host_tables(database: SqliteFile, device_work: Sequence[pa.Table]) -> dict[Table, pa.Table]:
    """`device_work` has the `connection` and `start_ns` of kernels and ops."""
    details = {"connection": "connectionId", "shapes": "inputShapes", "dtypes": "inputDtypes", "chain": "callchainId"}
    calls = read_spans(database, "PYTORCH_API", thread="globalTid", name="name", type="type", **details)
    marks = read_spans(database, "MSTX_EVENTS", thread="globalTid", name="message")
    collections = read_spans(database, "GC_RECORD", thread="globalTid")
    cann_calls = read_spans(
        database, "CANN_API", thread="globalTid", name="name", type="type", connection="connectionId"
    )
    framework = _framework_spans(database, calls)
    parts = [
        framework,
        _cann_spans(database, cann_calls),
        _spans(marks, kind=_repeated("op", marks), name=database.text(marks["name"])),
        _spans(collections, kind=_repeated("gc", collections), name=_repeated("GC", collections)),
    ]
    ops = _with_launched_connections(database, where(calls, one_of(framework["kind"], ["op"])))
    launches = _launches(ops, device_work) or _launches(cann_calls, device_work)
    return {table: rows for table, rows in ((HOST_SPANS, pa.concat_tables(parts)), (LAUNCHES, launches)) if len(rows)}


def _repeated(label: str, rows: pa.Table) -> pa.Array:
    return pa.repeat(pa.scalar(label, LABEL), len(rows))


def _spans(rows: pa.Table, **columns: Column) -> pa.Table:
    times = {"start_ns": rows["start_ns"], "duration_ns": rows["duration_ns"]}
    return HOST_SPANS.of(times | {"thread": pc.bit_wise_and(rows["thread"], _THREAD_MASK)} | columns)


def _framework_spans(database: SqliteFile, calls: pa.Table) -> pa.Table:
    names, types = database.text(calls["name"]), to_numpy(calls["type"])
    is_dequeue = to_numpy(pc.starts_with(names.dictionary, "Dequeue").take(names.indices).cast(pa.int64()), 0) == 1
    kinds = np.select([types == _PYTHON_TYPE, is_dequeue, types == _QUEUE_TYPE], [1, 3, 2], 0).astype(np.int32)
    shapes, dtypes = (map_labels(database.text(calls[name]), without_line_breaks) for name in ("shapes", "dtypes"))
    # Some versions write each of the two into the other's column.
    if matches(dtypes, r"\d,\d").any() and not matches(shapes, r"\d,\d").any():
        shapes, dtypes = dtypes, shapes
    details = {"input_shapes": shapes, "input_dtypes": dtypes, "stack": _stacks(database, calls["chain"])}
    kind = pa.DictionaryArray.from_arrays(kinds, _KINDS)
    return _spans(calls, kind=kind, name=names, **details)


def _cann_spans(database: SqliteFile, calls: pa.Table) -> pa.Table:
    layers = map_labels(database.enum("ENUM_API_TYPE", calls["type"]), lambda level: _LAYERS.get(level, level))
    names = database.text(calls["name"])
    full_names = pc.binary_join_element_wise(
        layers.cast(pa.string()), names.cast(pa.string()), "@", null_handling="skip"
    )
    return _spans(calls, kind=_repeated("api", calls), name=full_names)


def _stacks(database: SqliteFile, chain_ids: pa.ChunkedArray) -> pa.Array:
    """Each call has a chain of its own, but few differ, so frames become text only once per distinct chain."""
    frames = database.integers("PYTORCH_CALLCHAINS", chain="id", frame="stack", depth="stackDepth").drop_null()
    frames = frames.sort_by([("chain", "ascending"), ("depth", "ascending")])
    chains, firsts = np.unique(to_numpy(frames["chain"]), return_index=True)
    frame_ids = frames["frame"].combine_chunks().cast(pa.large_string())
    lists = pa.LargeListArray.from_arrays(np.append(firsts, len(frames)), frame_ids)
    stacks = map_labels(
        pc.binary_join(lists, pa.scalar(",", pa.large_string())),
        lambda ids: ";".join(database.strings.get(int(key), "").strip() for key in ids.split(",")),
    )
    return stacks.take(pc.index_in(chain_ids, pa.array(chains))).combine_chunks()


def _with_launched_connections(database: SqliteFile, ops: pa.Table) -> pa.Table:
    """A framework op's connection leads, through CONNECTION_IDS, to those of the work that it launched."""
    links = database.integers("CONNECTION_IDS", own="id", launched="connectionId")
    op_of_link = pc.index_in(links["own"], ops["connection"])
    linked = ops.select(["start_ns", "thread"]).take(op_of_link.drop_null())
    return linked.append_column("connection", links["launched"].filter(pc.is_valid(op_of_link)))


def _launches(calls: pa.Table, device_work: Sequence[pa.Table]) -> pa.Table:
    """A call has the same `connection` as the work that it launched."""
    work = pa.concat_tables(rows.select(["connection", "start_ns"]) for rows in device_work).drop_null()
    launching = calls.select(["start_ns", "thread"]).take(pc.index_in(work["connection"], calls["connection"]))
    launches = {
        "device_start_ns": work["start_ns"],
        "host_ns": launching["start_ns"],
        "thread": pc.bit_wise_and(launching["thread"], _THREAD_MASK),
    }
    return LAUNCHES.of(launches).filter(pc.is_valid(launching["start_ns"]))
