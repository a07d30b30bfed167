"""Pairs the log's starts and ends into runs."""

from dataclasses import dataclass

import numpy as np

from npuscope_parser.readers.raw.arrays import NO_ROW, Array, Columns, has_any, latest, pair_up, pick
from npuscope_parser.readers.raw.device.logs import Log
from npuscope_parser.readers.raw.files.folder import Problems
from npuscope_parser.readers.raw.files.layouts import UNSET

# A subtask is at most 16 bits, so the next number is free for a task as a whole.
_WHOLE_TASK = 2**16


def task_keys(stream: Array, task: Array, context: Array | int = UNSET) -> Array:
    return np.asarray((stream.astype(np.int64) << 16 | task) << 17 | np.minimum(context, _WHOLE_TASK))


@dataclass(frozen=True)
class Runs(Columns):
    """In order of start, in device ticks."""

    stream: Array
    task: Array
    context: Array
    start: Array
    end: Array
    is_compute: Array
    # Whether subtasks ran inside it. Those are then the work, and it is only their frame.
    has_subtasks: Array
    # Whether records are missing between its start and its end.
    is_interrupted: Array

    @property
    def keys(self) -> Array:
        return task_keys(self.stream, self.task, self.context)


def pair_runs(log: Log, problems: Problems) -> Runs:
    events = log.events
    keys = task_keys(events.stream, events.task, events.context)
    first, last = pair_up(keys, events.tick, events.is_end)
    unpaired = np.ones(len(events), bool)
    unpaired[first] = unpaired[last] = False
    spans_hole = events.stretch[first] != events.stretch[last]
    doubtful = spans_hole & np.isin(events.stream[first], _streams_that_reuse_ids(log, keys))
    problems.count(log.path, "unpaired_tasks", unpaired.sum() + doubtful.sum())
    strays = np.cumsum(unpaired)
    is_interrupted = spans_hole | (strays[first] != strays[last])
    order = np.flatnonzero(~doubtful)
    order = order[np.argsort(events.tick[first[order]], kind="stable")]
    starts, ends = events[first[order]], events.tick[last[order]]
    inner = events[events.context != UNSET]
    frame = latest(keys[first[order]], starts.tick, task_keys(inner.stream, inner.task), inner.tick)
    has_subtasks = has_any(np.where(inner.tick <= pick(ends, frame), frame, NO_ROW), len(order))
    identity = starts.stream, starts.task, starts.context
    return Runs(*identity, starts.tick, ends, starts.is_compute, has_subtasks, is_interrupted[order])


def _streams_that_reuse_ids(log: Log, keys: Array) -> Array:
    """On these, a start before a hole and an end after it may be of two different runs."""
    if not log.is_damaged:
        return np.empty(0, np.int64)
    _, rows, counts = np.unique(keys * 2 + log.events.is_end, return_index=True, return_counts=True)
    return np.unique(log.events.stream[rows[counts > 1]])
