"""The traces of torch_npu, MindSpore and msprof.

Events are told apart by their arguments wherever possible, as a trace that is cut short can lack its process names.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS, COMM_TASKS
from npuscope.tables.device import COMMUNICATION_KERNEL, DEVICE_TASKS, FREQUENCIES, KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.schema import LABEL, Table
from npuscope_parser.columns import (
    Mask,
    by_start,
    encoded,
    from_numpy,
    map_labels,
    matches,
    one_of,
    take,
    to_numpy,
    where,
    with_known,
)
from npuscope_parser.readers.clock import chip_clock
from npuscope_parser.readers.reader import Reading, Source
from npuscope_parser.readers.trace.damage import Loss
from npuscope_parser.readers.trace.envelope import Envelope
from npuscope_parser.readers.trace.events import DAMAGED, TIMED, Dialect, Events
from npuscope_parser.readers.trace.iterations import iteration_tables
from npuscope_parser.readers.values import (
    KERNEL_CORES,
    choose_device,
    id_or_null,
    without_line_breaks,
)

_SPAN_KINDS = {"cpu_op": "op", "python_function": "python", "enqueue": "enqueue", "dequeue": "dequeue", "GC": "gc"}
_DEVICE_SORTS = ("hardware", "comm_task", "span", "frequency")
# Without task details, older versions give kernels no type. The runtime's and HCCL's own tasks have fixed names.
_UNTYPED = ("Other", "N/A", "UNKNOWN")
_HCCL_TASK = r"^(Memcpy|RDMASend|Ub_\w+|(Notify|Write|Reduce)[_ ](Wait|Record|Value|Inline|TBE))$"
# The runtime's own task on the AI CPU has no name but its type.
_NOT_THE_JOBS_KERNEL = "^hcom_|^(KERNEL_AICPU|AI_CPU)$"
_NO_KERNEL = rf"^[A-Z_ ]+$|^hcom_|{_HCCL_TASK}"

_TEXT_ARGS = ("name", "labels", "Call stack", "Input Dims", "Input type", "Task Type")
_TRAFFIC_ARGS = ("dst rank", "transport type", "link type", "data_type", "alg_type")
_RUNTIME_FLOWS = "WHEN 'HostToDevice' THEN 'runtime_flow'"

_FULL_DIALECT = Dialect(
    {
        **dict.fromkeys(("ph", "name", "cat", "ts", "id"), "VARCHAR"),
        "dur": "DOUBLE",
        "pid": "BIGINT",
        "tid": "BIGINT",
        "args": {
            **dict.fromkeys((*_TEXT_ARGS, *_TRAFFIC_ARGS), "VARCHAR"),
            "src rank": "BIGINT",
            "size(Byte)": "BIGINT",
            "count": "BIGINT",
            "MHz": "DOUBLE",
        },
    },
    f"""
    SELECT
        sort, ph, name, cat, ts, id, pid, tid, try_cast(round(dur * 1000) AS BIGINT) AS duration_ns,
        coalesce(args.name, args.labels) AS label, args."Call stack" AS stack,
        args."Input Dims" AS input_shapes, args."Input type" AS input_dtypes,
        args."src rank" AS local_rank, try_cast(args."dst rank" AS BIGINT) AS peer,
        args."transport type" AS engine, args."link type" AS link_type, args."size(Byte)" AS size_bytes,
        args.count AS element_count, args.data_type, args.alg_type AS algorithm,
        args."Task Type" AS task_type, try_cast(round(args.MHz) AS BIGINT) AS clock_mhz
    FROM (
        SELECT *,
            CASE
                WHEN ph = 'C' THEN CASE WHEN starts_with(name, 'AI Core Freq') AND ts IS NOT NULL THEN 'frequency' END
                WHEN ph = 'M' THEN CASE WHEN NOT ends_with(name, '_sort_index') THEN 'metadata' END
                WHEN ph = 'X' AND (ts IS NULL OR dur IS NULL OR abs(dur) > 9e15 OR name IS NULL) THEN 'damaged'
                WHEN ts IS NULL THEN NULL
                WHEN ph IN ('s', 'f') THEN CASE cat WHEN 'async_npu' THEN 'flow' {_RUNTIME_FLOWS} END
                WHEN ph IS DISTINCT FROM 'X' THEN NULL
                WHEN cat IN ('cpu_op', 'python_function', 'enqueue', 'dequeue', 'GC') THEN 'framework'
                WHEN args."dst rank" IS NOT NULL THEN 'comm_task'
                WHEN args."Task Type" IS NOT NULL THEN 'hardware'
                WHEN name NOT IN ('Computing', 'Communication', 'Communication(Not Overlapped)', 'Free') THEN 'span'
            END AS sort
        FROM events
    ) WHERE sort IS NOT NULL
    """,
    {
        "metadata": ("name", "pid", "tid", "label"),
        "framework": (*TIMED, "tid", "cat", "stack", "input_shapes", "input_dtypes"),
        "comm_task": (*TIMED, "pid", "tid", "local_rank", "peer", "engine", "link_type", "size_bytes"),
        "hardware": (*TIMED, "pid", "tid", "task_type"),
        "span": (*TIMED, "pid", "tid", "element_count", "data_type", "algorithm"),
        **dict.fromkeys(("flow", "runtime_flow"), ("start_ns", "ph", "tid", "id")),
        "frequency": ("start_ns", "name", "pid", "clock_mhz"),
    },
)

# Skips the runtime's flows, which take time to read and count only where a framework has recorded none.
DIALECT = replace(_FULL_DIALECT, query=_FULL_DIALECT.query.replace(_RUNTIME_FLOWS, ""))
_FRAMEWORK_EVENT = re.compile(rb'"(cpu_op|python_function|async_npu)"')


def dialect_of(envelope: Envelope) -> Dialect:
    return DIALECT if _FRAMEWORK_EVENT.search(envelope.head) else _FULL_DIALECT


def interpret(events: Events, losses: Sequence[Loss], source: Source) -> Reading:
    metadata = events["metadata"].to_pylist()
    processes = {row["pid"]: row["label"] for row in metadata if row["name"] == "process_name"}
    lanes = {(row["pid"], row["tid"]): row["label"] for row in metadata if row["name"] == "thread_name"}
    labels = ((row["pid"], row["label"] or "") for row in metadata if row["name"] == "process_labels")
    devices = {pid: int(match[1]) for pid, label in labels if (match := re.fullmatch(r"NPU (\d+)", label))}
    working = {devices[pid] for pid in pc.unique(events["hardware"]["pid"]).to_pylist() if pid in devices}
    device_id, problems = choose_device(source, source.paths[0], working)
    if foreign := [pid for pid, device in devices.items() if device_id not in (None, device)]:
        own = {sort: where(events[sort], ~_in_process(events[sort], foreign)) for sort in _DEVICE_SORTS}
        events = {**events, **own}

    loose = events["span"]
    is_stray = ~_in_process(loose, processes)

    def spans_of(*names: str, or_named: str) -> pa.Table:
        own = _in_process(loose, [pid for pid, name in processes.items() if name in names])
        return where(loose, own | (is_stray & matches(loose["name"], or_named)) if is_stray.any() else own)

    ops = spans_of("HCCL", "Communication", or_named="^hcom_")
    ops = by_start(where(ops, ~matches(ops["name"], f"{_HCCL_TASK}|{COMMUNICATION_KERNEL}")))
    api_calls = spans_of("CANN", or_named=r"^(AscendCL|Runtime|Node|Model|Hccl)@")
    other_ops = spans_of("MindSpore", "CPU OP", "Python", or_named="^ProfilerStep#")
    tables = _device_tables(events, ops, lanes) | iteration_tables(loose, lanes)
    if len(spans := _host_spans(events["framework"], other_ops, api_calls)):
        tables[HOST_SPANS] = spans
    # Without a framework, the runtime's flows say when each kernel was launched.
    if len(launches := _launches(events["flow"] or events["runtime_flow"])):
        tables[LAUNCHES] = launches
    has_holes = _has_device_work(events[DAMAGED]) or any(loss.may_hold_work(_SPAN_KINDS) for loss in losses)
    return Reading(tables, problems, {"device_id": device_id}, has_holes=has_holes)


def _has_device_work(events: pa.Table) -> bool:
    return (
        len(events) > 0 and (one_of(events["task_type"], KERNEL_CORES) | matches(events["name"], "^hcom_")).any().item()
    )


def _in_process(events: pa.Table, pids: Collection[int]) -> Mask:
    return np.isin(to_numpy(events["pid"]), [pid for pid in pids if pid is not None], kind="sort")


def _device_tables(events: Events, ops: pa.Table, lanes: dict[tuple[int, int], str]) -> dict[Table, pa.Table]:
    tables = {}
    if len(hardware := events["hardware"].drop_columns("pid").rename_columns({"tid": "stream"})):
        types, names = hardware["task_type"], hardware["name"]
        is_kernel = one_of(types, KERNEL_CORES) & ~matches(names, _NOT_THE_JOBS_KERNEL)
        if (is_untyped := one_of(types, _UNTYPED)).any():
            is_kernel |= is_untyped & ~matches(names, _NO_KERNEL)
        kernels = where(hardware, is_kernel)
        cores = map_labels(kernels["task_type"], KERNEL_CORES.get)
        tables[KERNELS] = KERNELS.of(kernels.drop_columns("task_type").append_column("core", cores))
        tables[DEVICE_TASKS] = DEVICE_TASKS.of(where(hardware, ~is_kernel))
    if len(hardware) or len(ops):
        tables[COMM_OPS] = COMM_OPS.of(ops.drop_columns(["pid", "tid"]))
    if len(events["comm_task"]) and len(ops):
        tables[COMM_TASKS] = _tasks(events["comm_task"], ops, lanes)
    if len(events["frequency"]):
        # Each die has a counter of its own name.
        samples = events["frequency"]
        tables[FREQUENCIES] = chip_clock(samples.append_column("die", encoded(samples["name"]).indices))
    return tables


def _host_spans(framework: pa.Table, other_ops: pa.Table, api_calls: pa.Table) -> pa.Table:
    details = {
        name: map_labels(framework[name], without_line_breaks) for name in ("stack", "input_shapes", "input_dtypes")
    }
    parts = (
        (framework, {"kind": map_labels(framework["cat"], _SPAN_KINDS.get), **details}),
        (other_ops, {"kind": pa.repeat(pa.scalar("op", LABEL), len(other_ops))}),
        (api_calls, {"kind": pa.repeat(pa.scalar("api", LABEL), len(api_calls))}),
    )
    found = [
        HOST_SPANS.of({name: events[name] for name in TIMED} | {"thread": events["tid"]} | columns)
        for events, columns in parts
        if len(events)
    ]
    return pa.concat_tables(found or [HOST_SPANS.empty()])


def _launches(flows: pa.Table) -> pa.Table:
    begins = one_of(flows["ph"], ["s"])
    starts, ends = where(flows, begins), where(flows, ~begins)
    device_start = ends["start_ns"].take(pc.index_in(starts["id"], ends["id"]))
    launches = LAUNCHES.of({"device_start_ns": device_start, "host_ns": starts["start_ns"], "thread": starts["tid"]})
    return with_known(launches, "device_start_ns")


def _tasks(tasks: pa.Table, ops: pa.Table, lanes: dict[tuple[int, int], str]) -> pa.Table:
    """A group's lane of ops is followed by one lane per plane, and a task belongs to the op last begun on it."""
    task_lane, task_start = to_numpy(tasks["tid"]), to_numpy(tasks["start_ns"])
    op_lane, op_start = to_numpy(ops["tid"]), to_numpy(ops["start_ns"])
    group_lanes = np.unique(op_lane)
    group_of_task = np.maximum(np.searchsorted(group_lanes, task_lane, side="right") - 1, 0)
    op_of_task = np.empty(len(tasks), np.int64)
    for group, lane in enumerate(group_lanes.tolist()):
        own_ops, own_tasks = np.flatnonzero(op_lane == lane), group_of_task == group
        # A task on another plane can start a little before the op's own span.
        nearest = np.searchsorted(op_start[own_ops], task_start[own_tasks], side="right") - 1
        op_of_task[own_tasks] = own_ops[np.maximum(nearest, 0)]
    pid, planes = tasks["pid"][0].as_py(), task_lane - group_lanes[group_of_task] - 1
    for lane in np.unique(task_lane).tolist():
        if named := re.fullmatch(r"Plane (\d+)", lanes.get((pid, lane)) or ""):
            planes[task_lane == lane] = int(named[1])
    return COMM_TASKS.of(
        {name: tasks[name] for name in (*TIMED, "engine", "link_type")}
        | {name: id_or_null(tasks[name]) for name in ("local_rank", "peer")}
        | {"size_bytes": tasks["size_bytes"], "op_name": take(ops["name"], op_of_task), "plane": from_numpy(planes)}
    )
