"""Finds the host's task behind each run on the device."""

from dataclasses import dataclass

import numpy as np

from npuscope_parser.readers.raw.arrays import NO_ROW, Array, count_within, find, has_any, latest, pick
from npuscope_parser.readers.raw.device.batches import batches
from npuscope_parser.readers.raw.device.logs import Log, read_hwts_log, read_stars_log
from npuscope_parser.readers.raw.device.runs import Runs, pair_runs, task_keys
from npuscope_parser.readers.raw.device.track import Track, read_track
from npuscope_parser.readers.raw.files.folder import Folder
from npuscope_parser.readers.raw.files.metadata import DeviceSetup
from npuscope_parser.readers.raw.host.tasks import Host
from npuscope_parser.readers.values import NS_PER_MS

# How much earlier than its host record a task may seem to start, since two clocks stamp them.
_CLOCK_TOLERANCE_NS = NS_PER_MS
_BATCH_BITS = 14


@dataclass(frozen=True)
class Work:
    """What ran on the device, and who asked for it."""

    host: Host
    folder: Folder
    setup: DeviceSetup
    track: Track
    runs: Runs
    # For each run, its row in `host.tasks`.
    task: Array
    # For each host task, whether it ran at all.
    has_run: Array
    log_is_damaged: bool

    def times(self, rows: Array) -> dict[str, Array]:
        start, clock = self.runs.start[rows], self.setup.clock
        return {"start_ns": clock.to_ns(start), "duration_ns": clock.durations(self.runs.end[rows] - start)}


def read_work(host: Host, folder: Folder, setup: DeviceSetup) -> Work:
    track = read_track(folder, setup, host.expands_ids)
    log = _read_log(host, folder, setup, track)
    runs = pair_runs(log, folder.problems)
    task = _match(host, setup, track, runs)
    # Tasks that were queued before the window opened have no host record.
    strays = runs.is_compute & (task == NO_ROW) & (np.cumsum(task != NO_ROW) > 0)
    folder.problems.lose_kernels(log.path, "stray_kernels", strays.sum())
    inside = runs.end >= setup.clock.to_tick(setup.window.start_ns)
    is_damaged = log.is_damaged or bool(runs.is_interrupted.any()) or 2 * len(runs) < len(log.events)
    return Work(host, folder, setup, track, runs[inside], task[inside], has_any(task, len(host.tasks)), is_damaged)


def _read_log(host: Host, folder: Folder, setup: DeviceSetup, track: Track) -> Log:
    if setup.chip.has_stars:
        return read_stars_log(folder, setup, host.expands_ids)
    return read_hwts_log(folder, setup, track.task_states)


def _match(host: Host, setup: DeviceSetup, track: Track, runs: Runs) -> Array:
    """By stream, task and batch. Where the two sides count different flips, batches mean nothing and time decides."""
    tasks = host.tasks
    agrees = host.flips.per_stream() == track.flips.per_stream()

    def keys(stream: Array, task: Array, batch: Array) -> Array:
        usable_batch = np.where(agrees[stream], batch % 2**_BATCH_BITS, 0)
        return np.asarray(task_keys(stream, task) << _BATCH_BITS | usable_batch)

    host_keys = keys(tasks.stream, tasks.task, batches(host.flips, tasks.stream, tasks.time, tasks.task))
    run_keys = keys(runs.stream, runs.task, batches(track.flips, runs.stream, runs.start, runs.task))
    started_ns = setup.clock.to_ns(runs.start) + _CLOCK_TOLERANCE_NS
    task = latest(host_keys, host.setup.clock.to_ns(tasks.time), run_keys, started_ns)
    trusted = agrees[runs.stream]
    unmatched = np.flatnonzero(trusted & (task == NO_ROW))
    task[unmatched] = find(host_keys, run_keys[unmatched])
    # Without batches, a second run of an eager task is really another task, whose host record is lost.
    doubtful = np.flatnonzero(~trusted & ~pick(tasks.in_graph, task, True))
    task[doubtful[count_within(task[doubtful] << 32 | runs.context[doubtful]) > 0]] = NO_ROW
    return task
