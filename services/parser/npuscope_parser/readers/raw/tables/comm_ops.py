"""Communication ops: each run of a launch that called HCCL."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS
from npuscope_parser.columns import take_or_null
from npuscope_parser.readers.raw.arrays import (
    NO_ROW,
    Array,
    count_within,
    enclosing,
    find,
    has_any,
    labels,
    latest,
    named_as,
    pick,
)
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.host.calls import Calls
from npuscope_parser.readers.raw.host.nodes import Nodes
from npuscope_parser.readers.raw.host.tasks import Host
from npuscope_parser.readers.raw.tables.kernels import COLLECTIVE_PREFIX, Launched
from npuscope_parser.readers.raw.tables.work import Work

_DATA_TYPES = (
    *("INT8", "INT16", "INT32", "FP16", "FP32", "INT64", "UINT64", "UINT8", "UINT16", "UINT32", "FP64", "BFP16"),
    "INT128",
)


@dataclass(frozen=True)
class Ops(Launched):
    # For each run on the device: the row of its op, and whether it is under the op's main HCCL call.
    op_of_run: Array
    is_master: Array


@dataclass(frozen=True)
class _Groups:
    """Hashes of groups."""

    of_launch: Array
    # The ops that are known only from their description, as their launch is lost.
    of_lost_op: Array
    lost_op_time: Array


def read_ops(work: Work, nodes: Nodes, task_infos: Array) -> Ops:
    host, runs, clock = work.host, work.runs, work.setup.clock
    launch_rows = _communication_launches(host)
    launches = host.launches[launch_rows]
    launch_of_task, is_master_task = _tasks_of_launches(host, launches)
    launch_of_run, is_master = pick(launch_of_task, work.task), pick(is_master_task, work.task, False)
    openers = _opening_runs(work, np.where(is_master, launch_of_run, NO_ROW), len(launches))
    launch = launch_of_run[openers]
    op_of_run = latest(launch, runs.start[openers], launch_of_run, runs.end)
    timed = (op_of_run != NO_ROW) & is_master & ~runs.has_subtasks
    kept = has_any(op_of_run[timed], len(openers))
    if work.log_is_damaged:
        # An op that lost a task would look shorter than it was. Some types of task are never logged.
        expected = is_master_task & np.isin(host.tasks.type, host.tasks.type[work.has_run])
        sound = (op_of_run != NO_ROW) & is_master & (runs.context == layouts.UNSET) & ~runs.is_interrupted
        task_counts = np.bincount(launch_of_task[expected], minlength=len(launches))[launch]
        kept &= (np.bincount(op_of_run[sound], minlength=len(openers)) == task_counts) & (task_counts > 0)
    never_ran = ~has_any(launch, len(launches)) & ~has_any(launch_of_task[host.tasks.in_graph], len(launches))
    left_out = (~kept).sum() + never_ran.sum()
    work.folder.problems.lose_ops(work.folder.capture, "ops_without_runs", left_out)
    start = _reduce(np.minimum, op_of_run[timed], runs.start[timed], len(openers))[kept]
    end = _reduce(np.maximum, op_of_run[timed], runs.end[timed], len(openers))[kept]
    groups, details = _describe(host, launches, task_infos)
    details["op_type"] = _graph_op_types(host, nodes, launch_rows)
    table = COMM_OPS.of(
        {
            "name": _names(host, launches, groups, launch).filter(kept),
            "start_ns": clock.to_ns(start),
            "duration_ns": clock.durations(end - start),
            "stream": runs.stream[openers[kept]],
            **{name: column.take(launch[kept]) for name, column in details.items()},
        }
    )
    # A task on another stream can end before the op's first task begins.
    op_of_run = np.where(op_of_run == NO_ROW, find(launch, launch_of_run), op_of_run)
    renumbered = np.where(kept, np.cumsum(kept) - 1, NO_ROW)
    return Ops(table, work.task[openers[kept]], pick(renumbered, op_of_run), is_master)


def _opening_runs(work: Work, launch_of_run: Array, launch_count: int) -> Array:
    """A graph replays its launches, so each run of a launch's first task opens an op."""
    rows = np.flatnonzero(launch_of_run != NO_ROW)
    context, launch = work.runs.context[rows].astype(np.int64), launch_of_run[rows]
    place = work.task[rows] << 32 | np.where(context == layouts.UNSET, 0, context + 1)
    return np.asarray(rows[place == _reduce(np.minimum, launch, place, launch_count)[launch]])


def _communication_launches(host: Host) -> Array:
    """A collective that the AI CPU or the vector cores carry out may make no HCCL call, and shows by its name."""
    launches, calls = host.launches, host.hccl_calls
    is_named = named_as(launches.item, host.dictionaries.hashes.get, lambda name: name.startswith(COLLECTIVE_PREFIX))
    others = calls[enclosing(launches[is_named], calls.thread, calls.start) == NO_ROW]
    return np.flatnonzero(is_named | has_any(enclosing(launches, others.thread, others.start), len(launches)))


def _tasks_of_launches(host: Host, launches: Calls) -> tuple[Array, Array]:
    """For each host task: the launch that it communicates for, and whether it is one of those that time the op."""
    tasks, calls = host.tasks, host.hccl_calls
    launch, in_call = enclosing(launches, tasks.thread, tasks.time), tasks.hccl_call != NO_ROW
    strays = (in_call & (launch == NO_ROW)).sum()
    host.folder.problems.count(host.folder.capture, "stray_hccl_tasks", strays)
    is_master_call = named_as(calls.type, partial(host.dictionaries.type_name, layouts.HCCL_LEVEL), "master".__eq__)
    makes_no_call = pick(~has_any(launch[in_call], len(launches)), launch, False)
    is_master = (pick(is_master_call, tasks.hccl_call, False) & (launch != NO_ROW)) | makes_no_call
    return np.where(in_call | makes_no_call, launch, NO_ROW), is_master


def _reduce(function: np.ufunc, rows: Array, values: Array, row_count: int) -> Array:
    result = pick(values, find(rows, np.arange(row_count)))
    function.at(result, rows, values)
    return result


def _describe(host: Host, launches: Calls, task_infos: Array) -> tuple[_Groups, dict[str, pa.Array]]:
    """Each launch's group, and its other columns."""
    records, hashes = host.folder.read(layouts.HCCL_OP_INFO).records, host.dictionaries.hashes
    each = np.arange(len(launches))
    info = find(enclosing(launches, records["thread"], records["time"]), each)
    lost = enclosing(host.launches, records["thread"], records["time"]) == NO_ROW
    host.folder.problems.lose_ops(host.folder.capture, "ops_without_launch", lost.sum())
    known, known_if_older = (named_as(records[name], hashes.get, bool).sum() for name in ("group", "older_group"))
    prefix = "older_" if known_if_older > known else ""
    first_task = find(enclosing(launches, task_infos["thread"], task_infos["time"]), each)
    group = np.where(info == NO_ROW, pick(task_infos["group"], first_task, 0), pick(records[f"{prefix}group"], info, 0))
    return _Groups(group, records[f"{prefix}group"][lost], records["time"][lost]), {
        "group_key": labels(group, lambda hashed: str(hashed) if hashed else None),
        "element_count": take_or_null(pa.array(records[f"{prefix}count"]), info),
        "data_type": take_or_null(labels(records["data_type"], dict(enumerate(_DATA_TYPES)).get), info),
        "algorithm": take_or_null(labels(records["algorithm"], hashes.get), info),
    }


def _names(host: Host, launches: Calls, groups: _Groups, launch: Array) -> pa.Array:
    """As the exports name ops, such as hcom_allReduce__347_0_1: by group, place in the group, and replay."""
    counts = has_any(launch, len(launches)) | (launches.start >= host.setup.clock.to_tick(host.setup.window.start_ns))
    # A lost op keeps its place, so that later ones still have the names that other ranks give them.
    group, index = groups.of_launch, np.zeros(len(launches), np.int64)
    order = np.argsort(np.concatenate([launches.start[counts], groups.lost_op_time]), kind="stable")
    places = count_within(np.concatenate([group[counts], groups.of_lost_op])[order])
    index[counts] = places[order < counts.sum()]
    parts = (
        host.dictionaries.texts(launches.item[launch]),
        labels(group[launch], lambda hashed: str(hashed)[-3:]),
        pa.array(index[launch]),
        pa.array(count_within(launch) + 1),
    )
    return pc.binary_join_element_wise(*(part.cast(pa.string()) for part in parts), "_", null_handling="replace")


def _graph_op_types(host: Host, nodes: Nodes, launch_rows: Array) -> pa.Array:
    """A graph names an op for its place in the model, so its type comes from its node: HcomAllReduce is allReduce."""

    def op_type(hashed: int) -> str | None:
        name = host.dictionaries.hashes.get(hashed, "")
        bare = name.removeprefix("Hcom")
        return bare[:1].lower() + bare[1:] if bare != name else None

    return labels(pick(nodes.op_type, find(nodes.launch, launch_rows), 0), op_type)
