"""Kernels, and the device's other tasks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.device import DEVICE_TASKS, KERNELS
from npuscope_parser.columns import map_labels, one_of, take_or_null
from npuscope_parser.readers.raw.arrays import NO_ROW, Array, labels, latest, named_as, pick
from npuscope_parser.readers.raw.device.frequency import Frequencies
from npuscope_parser.readers.raw.device.runs import task_keys
from npuscope_parser.readers.raw.device.track import stream_mask
from npuscope_parser.readers.raw.files.layouts import UNSET
from npuscope_parser.readers.raw.host.nodes import Nodes, context_names, core_names
from npuscope_parser.readers.raw.host.tensors import tensor_columns
from npuscope_parser.readers.raw.tables.pipes import pipe_columns
from npuscope_parser.readers.raw.tables.work import Work

_CORE_OF_TASK = {
    "KERNEL_AICORE": "AI_CORE",
    "KERNEL_AIVEC": "AI_VECTOR_CORE",
    "KERNEL_MIX_AIC": "MIX_AIC",
    "KERNEL_MIX_AIV": "MIX_AIV",
    "KERNEL_AICPU": "AI_CPU",
}
_RUNS_AS_SUBTASKS = ("FFTS_PLUS", "KERNEL_MIX_AIC", "KERNEL_MIX_AIV")
_NO_KERNEL_CORES = ("WRITE_BACK", "INVALID")
COLLECTIVE_PREFIX = "hcom_"


@dataclass(frozen=True)
class Launched:
    table: pa.Table
    # For each row, the host task that it came from.
    task: Array


def read_kernels(work: Work, nodes: Nodes, frequencies: Frequencies) -> tuple[Launched, Array]:
    """The kernels, and their rows among the runs."""
    host = work.host
    rows, name = _kernel_runs(work)
    launch = host.tasks.launch[work.task[rows]]
    node = nodes.describing(launch, name)
    cores = take_or_null(core_names(nodes.core), node).cast(pa.string())
    is_collective = named_as(name, host.dictionaries.hashes.get, lambda text: text.startswith(COLLECTIVE_PREFIX))
    kept = np.flatnonzero(~one_of(cores, _NO_KERNEL_CORES) & ~is_collective)
    rows, name, launch, node, cores = rows[kept], name[kept], launch[kept], node[kept], cores.take(kept)
    task, undescribed = work.task[rows], node == NO_ROW
    packed = _block_counts(work, rows, pick(nodes.blocks, node, 0))
    blocks, mix_blocks = packed & 0xFFFF, (packed & 0xFFFF) * (packed >> 16)
    task_types = labels(host.tasks.type[task], host.dictionaries.task_type)
    table = KERNELS.of(
        {
            **work.times(rows),
            "stream": work.runs.stream[rows],
            "name": pc.coalesce(*(names.cast(pa.string()) for names in (host.dictionaries.texts(name), task_types))),
            "op_type": host.dictionaries.texts(pick(nodes.op_type, node, 0)),
            "core": pc.coalesce(cores, map_labels(task_types, _CORE_OF_TASK.get).cast(pa.string())),
            "op_state": take_or_null(labels(nodes.is_static, lambda static: "static" if static else "dynamic"), node),
            "block_count": pa.array(blocks, mask=undescribed),
            "mix_block_count": pa.array(mix_blocks, mask=undescribed),
            "hf32": take_or_null(pa.array(nodes.hf32 != 0), node),
            **tensor_columns(host, launch, np.where(undescribed, name, pick(nodes.name, node, 0))),
            **pipe_columns(work, rows, frequencies, blocks, mix_blocks),
        }
    )
    return Launched(table, task), rows


def _kernel_runs(work: Work) -> tuple[Array, Array]:
    """The runs that are kernels, and their names as hashes."""
    host, runs = work.host, work.runs
    tasks, type_name = host.tasks, host.dictionaries.task_type
    name = np.where(tasks.launch == NO_ROW, tasks.kernel_name, pick(host.launches.item, tasks.launch, 0))
    computes = named_as(tasks.type, type_name, _is_kernel_type) & (tasks.hccl_call == NO_ROW)
    # A core's task is compute even if its launch is lost. The runtime's own AI CPU tasks never have a name.
    nameless = computes & (name == 0) & named_as(tasks.type, type_name, _runs_on_a_core)
    host.folder.problems.count(host.folder.capture, "kernels_without_launch", nameless.sum())
    computes &= (name != 0) | nameless
    unseen = computes & ~work.has_run & ~tasks.in_graph
    work.folder.problems.lose_kernels(work.folder.capture, "kernels_without_runs", unseen.sum())
    # Where its subtask's records may be lost, the frame would pass for a slightly longer kernel.
    expects_subtasks = pick(named_as(tasks.type, type_name, _RUNS_AS_SUBTASKS.__contains__), work.task, False)
    is_frame = runs.has_subtasks | (expects_subtasks & runs.is_interrupted & (runs.context == UNSET))
    rows = np.flatnonzero(pick(computes, work.task, False) & ~is_frame)
    task = work.task[rows]
    own_name = context_names(host, tasks.launch[task], runs.context[rows])
    return rows, np.where(own_name == 0, name[task], own_name)


def _runs_on_a_core(name: str) -> bool:
    return _CORE_OF_TASK.get(name, "AI_CPU") != "AI_CPU"


def _is_kernel_type(name: str) -> bool:
    return name.startswith("KERNEL") or name in ("STARS_COMMON", "FFTS_PLUS")


def _block_counts(work: Work, rows: Array, stated: Array) -> Array:
    """The host's count, unless the device chose its own for this run."""
    records, runs = work.track.block_counts, work.runs
    keys = task_keys(records["stream"] & stream_mask(work.host.expands_ids), records["task"])
    run_keys = task_keys(runs.stream[rows], runs.task[rows])
    record = latest(keys, records["tick"], run_keys, runs.end[rows])
    # A record from before the host queued the task is of an earlier task with the same id.
    queued_ns = work.host.setup.clock.to_ns(work.host.tasks.time[work.task[rows]])
    is_own = pick(work.setup.clock.to_ns(records["tick"]), record) >= queued_ns
    return np.where(is_own, pick(records["blocks"], record, 0), stated).astype(np.int64)


def other_tasks(work: Work, kernel_rows: Array) -> pa.Table:
    tasks, runs = work.host.tasks, work.runs
    is_other = pick(tasks.hccl_call == NO_ROW, work.task, False) & ~runs.has_subtasks
    is_other[kernel_rows] = False
    rows = np.flatnonzero(is_other)
    names = labels(tasks.type[work.task[rows]], work.host.dictionaries.task_type)
    return DEVICE_TASKS.of({**work.times(rows), "stream": runs.stream[rows], "name": names, "task_type": names})
