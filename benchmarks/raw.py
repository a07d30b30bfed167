"""Times raw captures on their way into the store, on one core.

The input is one device's PROF folder at level 1: 98 kernels and 2 collectives in every 100 ops. Each run is a process
of its own with an empty store. It times hashing, decoding, deriving and storing, but not the store's set-up.
"""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import cycle
from pathlib import Path

START_NS = 1_767_268_800 * 10**9
OP_NS = 40_000
LAUNCH_LEAD_NS = 100_000
OPS_PER_COLLECTIVE = 50
# A mixed kernel writes 41 counter records, so more of them would flatter a figure in MB/s.
OPS_PER_MIXED_KERNEL = 100


def write_capture(folder, op_count):
    from npuscope_simulator import Job, simulate
    from npuscope_simulator.model.kernels import Core
    from npuscope_simulator.raw.capture import Recorder
    from npuscope_simulator.raw.prof import ProfFolder
    from npuscope_simulator.records import KernelRun, Span

    seen = simulate(Job(dp=2, tp=2, pp=1, steps=1)).rank(0)
    mixed = cycle(run.kernel for run in seen.kernels if run.kernel.core is Core.MIXED)
    plain = cycle(run.kernel for run in seen.kernels if run.kernel.core is not Core.MIXED)
    op = seen.ops[0]
    recorder = Recorder(ProfFolder(0, level=1, start_ns=START_NS), thread=1)
    for number in range(op_count):
        launch_ns = START_NS + number * OP_NS
        launch, span = Span(launch_ns, launch_ns), Span(launch_ns + LAUNCH_LEAD_NS, launch_ns + LAUNCH_LEAD_NS + 30_000)
        if number % OPS_PER_COLLECTIVE:
            recorder.kernel(KernelRun(0, next(mixed if number % OPS_PER_MIXED_KERNEL == 1 else plain), launch, span))
        else:
            starts = range(span.start_ns, span.end_ns, span.duration_ns // (len(op.tasks) + 1))
            tasks = [task._replace(start_ns=at, end_ns=at + 1000) for task, at in zip(op.tasks, starts, strict=False)]
            recorder.op(replace(op, launch=launch, span=span, tasks=tasks), stream=4)
    recorder.folder.write(folder, START_NS + op_count * OP_NS + LAUNCH_LEAD_NS)


def ingest_once(folder, op_count):
    """Wall and CPU seconds, and the process's peak memory in MB."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    from npuscope.store.settings import StoreSettings
    from npuscope.store.store import Store
    from npuscope_parser.local import ingest

    with tempfile.TemporaryDirectory() as scratch, closing(Store(StoreSettings(Path(scratch)))) as store:
        wall, cpu = time.perf_counter(), time.process_time()
        name = ingest(store, folder).run
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        counts = store.open_run(name).captures[0].row_counts
    if counts["kernels"] + counts["comm_ops"] != op_count:
        raise RuntimeError(f"the store has {counts}, not {op_count} ops")
    return wall, cpu, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ops", nargs="*", type=int, default=[100_000, 1_000_000])
    parser.add_argument("--work", type=Path, required=True, help="keeps the inputs")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    print("| Ops | Raw MB | Seconds | CPU seconds | MB/s | Peak MB |\n|---:|---:|---:|---:|---:|---:|")
    for op_count in arguments.ops:
        folder = arguments.work / f"raw-{op_count}"
        if not folder.exists():
            in_new_process(write_capture, folder, op_count)
        megabytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
        runs = [in_new_process(ingest_once, folder, op_count) for _ in range(arguments.repeats)]
        wall, cpu, peak = map(statistics.median, zip(*runs, strict=True))
        print(f"| {op_count:,} | {megabytes:.0f} | {wall:.2f} | {cpu:.2f} | {megabytes / wall:.0f} | {peak:.0f} |")


if __name__ == "__main__":
    main()
