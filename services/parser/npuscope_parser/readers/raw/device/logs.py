"""The device's task log, in either generation's format."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np

from npuscope_parser.readers.raw.arrays import Array, Columns
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.files.folder import Folder, Stream
from npuscope_parser.readers.raw.files.metadata import DeviceSetup

KIND_MASK = 0x3F
_TASK_START, _TASK_END, _SUBTASK_START, _SUBTASK_END = 0, 1, 34, 35
_COUNTER_MODULUS = 16
# Queue entries whose ids are never swapped: a placeholder and an event record.
_UNSWAPPED_ENTRIES = (3, 4)
_COMPUTE_ENTRIES = (0, 1, 2)
OLD_STREAM_MASK = 0x7FF
_AI_CPU_TASK, _STARTED, _ENDED = 1, 1, 2


@dataclass(frozen=True)
class Events(Columns):
    """Starts and ends, in file order."""

    stream: Array
    task: Array
    context: Array
    tick: Array
    is_end: Array
    is_compute: Array
    # Rises wherever records are missing.
    stretch: Array


@dataclass(frozen=True)
class Log:
    events: Events
    path: Path
    is_damaged: bool


def decode_ids(stream: Array, task: Array, expands_ids: bool, may_swap: Array | bool = True) -> tuple[Array, Array]:
    """The hardware moves bits between the two fields, and flags in the stream's field say how."""
    if expands_ids:
        swapped = ((stream & 0x8000) != 0) & may_swap
        return np.where(swapped, task, stream) & 0x7FFF, np.where(swapped, task & 0x8000 | stream & 0x7FFF, task)
    borrowed = (stream & 0x1000) != 0
    swapped = ((stream & 0x2000) != 0) & ~borrowed
    plain = np.where(swapped, task & 0xF000 | stream & 0x0FFF, task)
    return np.where(swapped, task, stream) & OLD_STREAM_MASK, np.where(borrowed, stream & 0xE000 | task & 0x1FFF, plain)


def stretches(folder: Folder, stream: Stream, counter_shift: int) -> Array:
    """Numbers the unbroken stretches of a stream, by its holes and by the counter in each record's head."""
    counter = (stream.records["head"] >> counter_shift).astype(np.int8)
    breaks = np.zeros(len(counter) + 1, bool)
    breaks[1:-1] = np.diff(counter) % _COUNTER_MODULUS != 1
    breaks[stream.holes] = False
    folder.problems.count(stream.path, "device_losses", breaks.sum())
    breaks[stream.holes] = True
    return np.cumsum(breaks[:-1], dtype=np.int32)


def read_stars_log(folder: Folder, setup: DeviceSetup, expands_ids: bool) -> Log:
    stream = folder.read(layouts.STARS_LOG)
    records = stream.records
    kind, entry = records["head"] & KIND_MASK, records["head"] >> 10
    is_task, is_subtask = np.isin(kind, (_TASK_START, _TASK_END)), np.isin(kind, (_SUBTASK_START, _SUBTASK_END))
    events = Events(
        *decode_ids(records["stream"], records["task"], expands_ids, ~np.isin(entry, _UNSWAPPED_ENTRIES)),
        context=np.where(is_subtask, records["context"], np.uint32(layouts.UNSET)),
        tick=records["tick"],
        is_end=np.isin(kind, (_TASK_END, _SUBTASK_END)),
        is_compute=is_task & np.isin(entry, _COMPUTE_ENTRIES),
        stretch=stretches(folder, stream, counter_shift=6),
    )
    return _checked(folder, setup, stream, events, is_task | is_subtask)


def read_hwts_log(folder: Folder, setup: DeviceSetup, task_states: Array) -> Log:
    stream = folder.read(layouts.HWTS_LOG)
    records = stream.records
    kind = records["head"] & 0x7
    events = _without_contexts(records, kind == _TASK_END, stretches(folder, stream, counter_shift=4))
    log = _checked(folder, setup, stream, events, kind <= _TASK_END)
    if setup.chip.name != "Ascend910A":
        return log
    # This chip's AI CPU tasks are not in its log.
    states = task_states[(task_states["task_type"] == _AI_CPU_TASK) & np.isin(task_states["state"], (_STARTED, _ENDED))]
    parts = log.events, _without_contexts(states, states["state"] == _ENDED, np.zeros(len(states), np.int32))
    joined = (np.concatenate([getattr(part, column.name) for part in parts]) for column in fields(Events))
    return Log(Events(*joined), log.path, log.is_damaged)


def _without_contexts(records: Array, is_end: Array, stretch: Array) -> Events:
    stream, context = records["stream"] & OLD_STREAM_MASK, np.full(len(records), layouts.UNSET, np.uint32)
    return Events(stream, records["task"], context, records["tick"], is_end, np.zeros(len(records), bool), stretch)


def _checked(folder: Folder, setup: DeviceSetup, stream: Stream, events: Events, is_known: Array) -> Log:
    untimely = is_known & ~setup.window.could_hold(setup.clock, events.tick)
    folder.problems.count(stream.path, "unknown_records", (~is_known).sum())
    folder.problems.count(stream.path, "untimely_records", untimely.sum())
    events.stretch[:] += np.cumsum(untimely, dtype=np.int32)
    is_damaged = stream.is_damaged or bool(events.stretch.any())
    return Log(events[is_known & ~untimely], stream.path, is_damaged)
