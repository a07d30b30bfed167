"""The inputs that rules depend on. phrases.yaml says how to capture each."""

from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from npuscope.model.steps.grids import Steps
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS, COMM_SIZES
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.job import RANKS
from npuscope.tables.schema import Table
from npuscope.v1.run_pb2 import Coverage
from npuscope_advisor.framework.rule import Need
from npuscope_advisor.views.host import idle_gaps
from npuscope_advisor.views.kernels import Kernel, Kernels
from npuscope_advisor.views.memory import memory_peaks
from npuscope_advisor.views.settings import Settings


def gpu_ranks(run: RunData) -> frozenset[int]:
    ranks = run.database_tables[RANKS]
    return frozenset(ranks["rank"].filter(pc.equal(ranks["framework"], "kineto")).to_pylist())


def _has_ops_of_whole_job(run: RunData) -> bool:
    if run.coverage.size_source == Coverage.SIZE_SOURCE_UNKNOWN or run.coverage.missing_ranks:
        return False
    (counts,) = run.rows("SELECT count(DISTINCT (rank, step)) AS pairs FROM comm_ops SEMI JOIN steps USING (step)")
    return bool(counts.pairs == len(run.ranks) * len(run.steps))


def steps_need(count: int) -> Need:
    return Need(f"steps_{count}", lambda run: _ranks_with_steps(run, count))


def _ranks_with_steps(run: RunData, count: int) -> list[int]:
    steps = run.derived(Steps)
    return steps.ranks_where((steps.length_ns > 0).sum(axis=1, keepdims=True) >= count)


def _table_need(name: str, table: Table) -> Need:
    return Need(name, lambda run: run.ranks_with(table))


def _kernel_need(name: str, has_it: Callable[[Kernel], object]) -> Need:
    return Need(name, lambda run: run.derived(Kernels).ranks_where(has_it))


def _ranks_with_breakdown(run: RunData) -> list[int]:
    steps = run.derived(Steps)
    return steps.ranks_where(~np.isnan(steps.idle_ns))


def _ranks_with_runtime_calls(run: RunData) -> list[int]:
    """At Level0 a trace has launches, but none of the runtime's other calls."""
    sql = "SELECT DISTINCT rank FROM host_sums WHERE kind = 'api' AND regexp_matches(name, '^(AscendCL@|cuda)')"
    return [row.rank for row in run.rows(sql)]


def _silent_ranks(run: RunData) -> set[int]:
    """They are known not to communicate, so a rule on communication lacks nothing."""
    steps = run.derived(Steps)
    return set(steps.ranks_where(steps.communication_ns == 0)).difference(steps.ranks_where(steps.communication_ns > 0))


def _ranks_with_transfer_times(run: RunData) -> set[int]:
    """Without packet times, only the last rank to arrive shows how long a collective's transfer takes."""
    return _silent_ranks(run).union(run.ranks_with(COMM_OPS if _has_ops_of_whole_job(run) else COMM_SIZES))


def _ranks_with_allocator_records(run: RunData) -> list[int]:
    peaks = run.derived(memory_peaks)
    return peaks.where(peaks["allocated_bytes"] > 0).ranks


BREAKDOWN = Need("breakdown", _ranks_with_breakdown)
HOST_TRACE = _table_need("host_trace", HOST_SPANS)
RUNTIME_CALLS = Need("runtime_calls", _ranks_with_runtime_calls)
TIMELINE = Need("timeline", lambda run: run.derived(idle_gaps).ranks)
KERNEL_CORES = _kernel_need("kernel_cores", lambda kernel: kernel.core)
# A trace alone calls vector kernels AI_CORE.
VECTOR_CORES = _kernel_need(
    "kernel_cores", lambda kernel: kernel.core == "AI_VECTOR_CORE" or (kernel.core and kernel.input_shapes)
)
KERNEL_TYPES = _kernel_need("kernel_types", lambda kernel: kernel.op_type)
KERNEL_SHAPES = _kernel_need("kernel_shapes", lambda kernel: kernel.op_type and kernel.input_shapes)
KERNEL_PIPES = _kernel_need("kernel_pipes", lambda kernel: kernel.pipes)
PACKETS = Need("packets", lambda run: _silent_ranks(run).union(run.ranks_with(COMM_SIZES)))
TRANSFER_TIMES = Need("transfer_times", _ranks_with_transfer_times)
MEMORY = Need("memory", lambda run: run.derived(memory_peaks).ranks)
ALLOCATOR = Need("allocator", _ranks_with_allocator_records)
ENVIRONMENT = Need("environment", lambda run: run.derived(Settings).ranks_with("environment"))
PROFILER_OPTIONS = Need("profiler_options", lambda run: run.derived(Settings).ranks_with("profiler"))
