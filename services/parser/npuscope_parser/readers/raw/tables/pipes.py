"""Each kernel's core times and pipe ratios."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from npuscope_parser.readers.raw.arrays import Array
from npuscope_parser.readers.raw.device.counters import CoreCounts, Counters, read_ffts_counters, read_hwts_counters
from npuscope_parser.readers.raw.device.frequency import Frequencies
from npuscope_parser.readers.raw.tables.work import Work
from npuscope_parser.readers.values import NS_PER_US

# The events that add up to each pipe's busy cycles. Chips and metric sets differ, so the first set on record is used.
_MAC = ((0x416, 0x417), (0xA,), (0x49, 0x4A))
_VECTOR, _SCALAR, _MTE1 = ((0x8,), (0x12C,)), ((0x9,),), ((0x302,), (0xB,))
_MTE2, _MTE3, _FIXPIPE = ((0xC,),), ((0xD,),), ((0x303,),)
_Pipes = Mapping[str, tuple[tuple[int, ...], ...]]
_CUBE_PIPES: _Pipes = {
    "cube_mac_ratio": _MAC,
    "cube_scalar_ratio": _SCALAR,
    "cube_mte1_ratio": _MTE1,
    "cube_mte2_ratio": _MTE2,
    "cube_fixpipe_ratio": _FIXPIPE,
}
_VECTOR_PIPES: _Pipes = {
    "vector_vec_ratio": _VECTOR,
    "vector_scalar_ratio": _SCALAR,
    "vector_mte2_ratio": _MTE2,
    "vector_mte3_ratio": _MTE3,
}
_UNIFIED_PIPES: _Pipes = {**_CUBE_PIPES, "vector_vec_ratio": _VECTOR, "vector_mte3_ratio": _MTE3}
# The arithmetic metric set also counts these events, for a part of the matrix unit's work.
_PIPE_SET_EVENT = 0xC
# A count this many times what all cores could have run is a fault of the counter.
_IMPOSSIBLE_CYCLES_FACTOR = 100


def pipe_columns(
    work: Work, rows: Array, frequencies: Frequencies, blocks: Array, mix_blocks: Array
) -> dict[str, pa.Array]:
    """For the given runs. A core that a kernel did not use has zeros, and one that was not measured has nulls."""
    setup, counters = work.setup, _read_counters(work, rows)
    if np.isnan(counters.main.cycles).all():
        return {}
    mhz = frequencies.at(counters.end_tick, setup.nominal_mhz or np.nan)
    main = _possible(work, rows, counters)
    main_cores = np.where(counters.on_cube, setup.cube_core_count, setup.vector_core_count)
    main_ns = _core_time_ns(main.cycles, mhz, blocks, main_cores)
    if not setup.chip.has_split_cores:
        return _columns({"cube_ns": main_ns, **_ratios(main, setup.cube_events, _UNIFIED_PIPES)})
    # Only the host's block count can show that no block's record is missing.
    is_whole = (mix_blocks > 0) & (counters.second_blocks == mix_blocks)
    second = CoreCounts(np.where(is_whole, counters.second.cycles, np.nan), counters.second.counters)
    if is_whole.any():
        work.folder.problems.unproven.add("mixed-kernel counter")
    second_cores = np.where(counters.on_cube, setup.vector_core_count, setup.cube_core_count)
    second_ns = _core_time_ns(second.cycles, mhz, mix_blocks, second_cores)
    unused = np.where(np.isnan(counters.main.cycles), np.nan, 0.0)
    values = {}
    for time, is_main, events, pipes in (
        ("cube_ns", counters.on_cube, setup.cube_events, _CUBE_PIPES),
        ("vector_ns", ~counters.on_cube, setup.vector_events, _VECTOR_PIPES),
    ):
        as_main = {time: main_ns, **_ratios(main, events, pipes)}
        as_second = {time: second_ns, **_ratios(second, events, pipes)}
        for name in as_main:
            values[name] = np.where(is_main, as_main[name], np.where(counters.is_mixed, as_second[name], unused))
    return _columns(values)


def _read_counters(work: Work, rows: Array) -> Counters:
    if work.setup.chip.has_stars:
        return read_ffts_counters(work.folder, work.setup, work.host.expands_ids, work.runs[rows])
    return read_hwts_counters(work.folder, work.runs[rows])


def _possible(work: Work, rows: Array, counters: Counters) -> CoreCounts:
    setup, cycles = work.setup, counters.main.cycles
    duration_us = (work.runs.end[rows] - work.runs.start[rows] + 1) / setup.clock.mhz
    most = duration_us * (setup.nominal_mhz * (setup.cube_core_count + setup.vector_core_count) or np.inf)
    impossible = cycles > most * _IMPOSSIBLE_CYCLES_FACTOR
    work.folder.problems.count(counters.path, "impossible_counters", impossible.sum())
    return CoreCounts(np.where(impossible, np.nan, cycles), counters.main.counters)


def _core_time_ns(cycles: Array, mhz: Array, blocks: Array, cores: Array) -> Array:
    """A block's mean time, times the rounds that the blocks need on these cores."""
    known = (blocks > 0) & (cores > 0)
    rounds = np.ceil(blocks / np.maximum(cores, 1))
    time_ns: Array = np.where(known, cycles * NS_PER_US / mhz / np.maximum(blocks, 1) * rounds, np.nan)
    return time_ns


def _ratios(counts: CoreCounts, events: tuple[int, ...], pipes: _Pipes) -> dict[str, Array]:
    events = events[: counts.counters.shape[1]] if _PIPE_SET_EVENT in events else ()
    ratios = {}
    for name, choices in pipes.items():
        if chosen := next((choice for choice in choices if set(choice) <= set(events)), None):
            busy = sum(counts.counters[:, events.index(event)] for event in chosen)
            ratios[name] = busy / np.maximum(counts.cycles, 1)
    return ratios


def _columns(values: Mapping[str, Array]) -> dict[str, pa.Array]:
    return {
        name: pa.array(np.rint(column) if name.endswith("_ns") else column, mask=np.isnan(column))
        for name, column in values.items()
    }
