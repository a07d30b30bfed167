"""The cores' performance counters, attached to the runs that they measured."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from npuscope_parser.readers.raw.arrays import NO_ROW, Array, count_within, find, latest, pick
from npuscope_parser.readers.raw.device.logs import KIND_MASK, OLD_STREAM_MASK, decode_ids, stretches
from npuscope_parser.readers.raw.device.runs import Runs, task_keys
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.files.folder import Folder
from npuscope_parser.readers.raw.files.metadata import DeviceSetup

_PER_TASK, _PER_BLOCK = 40, 41
_CUBE_UNIT, _CONTEXT_UNIT = 0, 4
_CUBE_SUBTASKS, _MIXED_SUBTASKS = (0, 6), (6, 7)
_OVERFLOWED = 1 << 10
# Counters and log are stamped by different units.
_END_TOLERANCE_US = 100


@dataclass(frozen=True)
class CoreCounts:
    """One kind of core, for each run. Cycles are NaN where nothing was measured."""

    cycles: Array
    # A column per counter.
    counters: Array


@dataclass(frozen=True)
class Counters:
    main: CoreCounts
    on_cube: Array
    is_mixed: Array
    # The other kind of core in a mixed kernel, summed over `second_blocks` records.
    second: CoreCounts
    second_blocks: Array
    end_tick: Array
    path: Path


def read_ffts_counters(folder: Folder, setup: DeviceSetup, expands_ids: bool, runs: Runs) -> Counters:
    stream = folder.read(layouts.FFTS_PMU)
    records = stream.records
    stretches(folder, stream, counter_shift=6)
    kind, unit, subtask = records["head"] & KIND_MASK, records["unit"] >> 13, records["subtask"] & 0xFF
    unknown = ~np.isin(kind, (_PER_TASK, _PER_BLOCK))
    folder.problems.count(stream.path, "unknown_records", unknown.sum())
    has_context = (unit == _CONTEXT_UNIT) | (kind == _PER_BLOCK)
    context = np.where(has_context, records["context"], np.uint32(layouts.UNSET))
    keys = task_keys(*decode_ids(records["stream"], records["task"], expands_ids), context)
    ticks = records["end_tick"].copy()
    run = latest(runs.keys, runs.start, keys, ticks)
    run[ticks > pick(runs.end, run) + _END_TOLERANCE_US * setup.clock.mhz] = NO_ROW
    totals = np.flatnonzero((kind == _PER_TASK) & (records["subtask"] & _OVERFLOWED == 0))
    row = pick(totals, find(run[totals], np.arange(len(runs))))
    is_cube = (unit == _CUBE_UNIT) | ((unit == _CONTEXT_UNIT) & np.isin(subtask, _CUBE_SUBTASKS))
    on_cube = pick(is_cube, row, False) | (not setup.chip.has_split_cores)
    is_mixed = pick((unit == _CONTEXT_UNIT) & np.isin(subtask, _MIXED_SUBTASKS), row, False)
    on_other_core = (records["unit"] & 1 == 1) == pick(on_cube, run, False)
    blocks = np.flatnonzero((kind == _PER_BLOCK) & pick(is_mixed, run, False) & on_other_core)
    owner = run[blocks]
    sums = [np.bincount(owner, counter[blocks], len(runs)) for counter in (records["cycles"], *records["counters"].T)]
    second, second_blocks = CoreCounts(sums[0], np.column_stack(sums[1:])), np.bincount(owner, minlength=len(runs))
    return Counters(_counts(records, row), on_cube, is_mixed, second, second_blocks, pick(ticks, row), stream.path)


def read_hwts_counters(folder: Folder, runs: Runs) -> Counters:
    """These records have no time, so they are matched in order, and only where both sides count the same."""
    stream = folder.read(layouts.HWTS_PMU)
    records = stream.records
    keys, run_keys = task_keys(records["stream"] & OLD_STREAM_MASK, records["task"]), runs.keys
    row = latest(keys, count_within(keys), run_keys, count_within(run_keys))
    row[_occurrences(keys, run_keys) != _occurrences(run_keys, run_keys)] = NO_ROW
    main, none = _counts(records, row), np.zeros(len(runs), bool)
    return Counters(main, ~none, none, main, none.astype(np.int64), runs.end, stream.path)


def _occurrences(keys: Array, wanted: Array) -> Array:
    ordered = np.sort(keys)
    return np.searchsorted(ordered, wanted, side="right") - np.searchsorted(ordered, wanted)


def _counts(records: Array, row: Array) -> CoreCounts:
    found = row != NO_ROW
    cycles, counters = np.full(len(row), np.nan), np.zeros((len(row), records["counters"].shape[1]))
    cycles[found], counters[found] = records["cycles"][row[found]], records["counters"][row[found]]
    return CoreCounts(cycles, counters)
