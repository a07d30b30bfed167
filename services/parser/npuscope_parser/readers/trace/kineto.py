"""PyTorch's traces, from GPUs or from a gloo job on CPUs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import DEVICE_TASKS, KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.job import GROUPS
from npuscope.tables.schema import Table
from npuscope_parser.columns import by_start, map_labels, matches, one_of, to_numpy, with_known
from npuscope_parser.readers.reader import Reading, Source
from npuscope_parser.readers.trace import gloo
from npuscope_parser.readers.trace.damage import Loss
from npuscope_parser.readers.trace.envelope import Envelope
from npuscope_parser.readers.trace.events import DAMAGED, TIMED, Dialect, Events
from npuscope_parser.readers.trace.nccl import read_communication
from npuscope_parser.readers.values import choose_device, count_or_none

_OWN_KEYS = ("schemaVersion", "deviceProperties", "computeProperties", "distributedInfo")
_SIGNATURE = re.compile(rb'"External id"', re.IGNORECASE)
_WORK_ARGS = ("Call stack", "Input Dims", "Input type", "device", "stream", "correlation")
_COLLECTIVE_ARGS = ("Collective name", "Seq", "dtype", "In msg nelems", "Dst Rank", "Src Rank")
_GROUP_ARGS = ("Process Group Name", "Process Group Description", "Process Group Ranks")
_DEVICE_SORTS = ("kernel", "copy", "nccl")
_KERNEL_CATEGORIES = ("kernel", "Kernel")
_CATEGORIES = frozenset(
    (
        *(*_KERNEL_CATEGORIES, "gpu_memcpy", "gpu_memset", "Memcpy", "Memset", "gpu_user_annotation"),
        *("cpu_op", "user_annotation", "Operator", "python_function", "cuda_runtime", "cuda_driver", "Runtime"),
    )
)
_LAUNCH = "Launch(Cooperative)?Kernel|GraphLaunch"

# The first categories of each kind are today's, and the capitalised ones those of 2021.
DIALECT = Dialect(
    {
        **dict.fromkeys(("ph", "name", "cat", "ts", "tid"), "VARCHAR"),
        "dur": "DOUBLE",
        "args": dict.fromkeys((*_WORK_ARGS, *_COLLECTIVE_ARGS, *_GROUP_ARGS), "VARCHAR"),
    },
    """
    SELECT * FROM (
        SELECT
            CASE
                WHEN cat IN ('cpu_op', 'user_annotation', 'Operator') THEN 'op'
                WHEN cat = 'python_function' THEN 'python'
                WHEN cat IN ('cuda_runtime', 'cuda_driver', 'Runtime') THEN 'api'
            END AS kind,
            try_cast(round(dur * 1000) AS BIGINT) AS duration_ns,
            CASE
                WHEN kind IS NOT NULL THEN 'host'
                WHEN cat IN ('kernel', 'Kernel') THEN if(regexp_matches(name, '^(void )?[nr]ccl'), 'nccl', 'kernel')
                WHEN cat IN ('gpu_memcpy', 'gpu_memset', 'Memcpy', 'Memset') THEN 'copy'
            END AS own_sort,
            if(ts IS NULL OR duration_ns IS NULL OR name IS NULL, 'damaged', own_sort) AS sort,
            name, cat AS task_type, ts, try_cast(tid AS BIGINT) AS thread,
            args."Call stack" AS stack, args."Input Dims" AS input_shapes, args."Input type" AS input_dtypes,
            try_cast(args.device AS BIGINT) AS device, try_cast(args.stream AS BIGINT) AS stream,
            try_cast(args.correlation AS BIGINT) AS correlation,
            args."Collective name" AS collective, args."Process Group Name" AS group_name,
            args."Process Group Description" AS group_role, args."Process Group Ranks" AS group_ranks,
            try_cast(args.Seq AS BIGINT) AS sequence, args.dtype AS data_type,
            try_cast(args."In msg nelems" AS BIGINT) AS element_count,
            try_cast(coalesce(args."Dst Rank", args."Src Rank") AS BIGINT) AS global_peer
        FROM events WHERE ph = 'X'
    ) WHERE own_sort IS NOT NULL
    """,
    {
        "host": (*TIMED, "kind", "thread", "stack", "input_shapes", "input_dtypes", "correlation", "task_type"),
        "kernel": (*TIMED, "device", "stream", "correlation"),
        "copy": (*TIMED, "device", "stream", "task_type", "correlation"),
        "nccl": (
            *(*TIMED, "device", "stream", "correlation", "collective", "sequence", "element_count", "data_type"),
            *("group_name", "group_role", "group_ranks", "global_peer"),
        ),
    },
)


def wrote(envelope: Envelope) -> bool:
    return any(key in envelope.header for key in _OWN_KEYS) or bool(_SIGNATURE.search(envelope.head))


def interpret(events: Events, losses: Sequence[Loss], header: Mapping[str, Any], source: Source) -> Reading:
    base_ns = count_or_none(header.get("baseTimeNanoseconds")) or 0
    events = {sort: _since_epoch(rows, base_ns) for sort, rows in events.items()}
    host, job = events["host"], header.get("distributedInfo") or {}
    for name in ("input_shapes", "input_dtypes"):
        host = host.set_column(host.column_names.index(name), name, map_labels(host[name], _join_list))
    devices = pc.unique(events["kernel"]["device"]).drop_null().to_pylist()
    device_id, problems = choose_device(source, source.paths[0], devices)
    facts, tables, messages = _facts(header, job, device_id), {}, []
    work_categories: Sequence[str] = _KERNEL_CATEGORIES
    if len(events["kernel"]) or len(events["nccl"]):
        tables = _gpu_tables(events, job, device_id)
    elif gloo.ran_on_cpus(host, job):
        tables, work_categories = gloo.device_tables(host, job), gloo.OP_CATEGORIES
        facts["chip"] = "CPU"
    if count := tables.get(COMM_OPS, COMM_OPS.empty())["group_key"].null_count:
        messages.append(phrase("unnamed_groups", count=count))
    if missing_count := _count_missing_kernels(events):
        messages.append(phrase("lost_kernels", count=missing_count))
    if len(host):
        tables[HOST_SPANS] = HOST_SPANS.of(host.drop_columns(["correlation", "task_type"]))
    has_holes = (
        missing_count > 0
        or bool(one_of(events[DAMAGED]["task_type"], work_categories).any())
        or any(loss.may_hold_work(_CATEGORIES.difference(work_categories)) for loss in losses)
    )
    problems += [(source.paths[0], message) for message in messages]
    return Reading(tables, problems, facts, has_holes=has_holes)


def _gpu_tables(events: Events, job: Mapping[str, Any], device_id: int | None) -> dict[Table, pa.Table]:
    kernels, copies, nccl = (_on_device(events[sort], device_id) for sort in _DEVICE_SORTS)
    calls = with_known(events["host"], "correlation")
    launches = [_launches(rows, calls) for rows in (kernels, nccl)]
    communication = read_communication(nccl, launches[1], events["host"], job)
    return {
        KERNELS: KERNELS.of(kernels.drop_columns("correlation")),
        DEVICE_TASKS: DEVICE_TASKS.of(copies.drop_columns("correlation")),
        LAUNCHES: LAUNCHES.of(pa.concat_tables(launches).filter(pc.field("host_ns").is_valid())),
        COMM_OPS: communication.ops,
        GROUPS: communication.groups,
    }


def _count_missing_kernels(events: Events) -> int:
    """Launches that have no kernel, though launches before and after them have.

    What was still queued when the capture ended has no kernel either, and a quiet stream can have run ahead of that.
    So only launches up to the busiest stream's last count.
    """
    if not len(kernels := events["kernel"]):
        return 0
    calls = by_start(with_known(events["host"].select(["start_ns", "name", "correlation"]), "correlation"))
    # A launch into a graph that is being recorded runs nothing.
    begun, ended = (np.cumsum(matches(calls["name"], f"Stream{edge}Capture")) for edge in ("Begin", "End"))
    launched = to_numpy(calls["correlation"])[matches(calls["name"], _LAUNCH) & (begun <= ended)]
    ran = np.isin(launched, np.concatenate([to_numpy(events[sort]["correlation"]) for sort in _DEVICE_SORTS]))
    _, stream, kernel_counts = np.unique(to_numpy(kernels["stream"]), return_inverse=True, return_counts=True)
    on_busiest = np.isin(launched, to_numpy(kernels["correlation"])[stream == kernel_counts.argmax()])
    checked_count = len(np.trim_zeros(on_busiest, "b"))
    return int(np.count_nonzero(~np.trim_zeros(ran[:checked_count], "f")))


def _since_epoch(events: pa.Table, base_ns: int) -> pa.Table:
    """Newer traces count from a base time."""
    is_relative = base_ns and (pc.max(events["start_ns"]).as_py() or 0) < base_ns
    return events.set_column(0, "start_ns", pc.add(events["start_ns"], base_ns)) if is_relative else events


def _on_device(events: pa.Table, device_id: int | None) -> pa.Table:
    own = events if device_id is None else events.filter(pc.equal(events["device"], device_id))
    return by_start(own.drop_columns("device"))


def _facts(header: Mapping[str, Any], job: Mapping[str, Any], device_id: int | None) -> dict[str, Any]:
    chips = {device.get("id"): device.get("name") for device in header.get("deviceProperties") or []}
    return {
        "rank": count_or_none(job.get("rank")),
        "world_size": count_or_none(job.get("world_size")),
        "host": header.get("host_name"),
        "device_id": device_id,
        "chip": chips.get(device_id),
        "framework": "kineto",
    }


def _launches(kernels: pa.Table, calls: pa.Table) -> pa.Table:
    """One row per kernel, with nulls for one that was launched before the capture."""
    call = pc.index_in(kernels["correlation"], calls["correlation"])
    own = calls.select(["start_ns", "thread"]).take(call)
    return LAUNCHES.of({"device_start_ns": kernels["start_ns"], "host_ns": own["start_ns"], "thread": own["thread"]})


def _join_list(text: str) -> str:
    """`[[2, 3], [4]]` as the tables write it: `2,3;4`."""
    if not text.startswith("["):
        return text
    return ";".join(",".join(map(str, item)) if isinstance(item, list) else str(item) for item in orjson.loads(text))
