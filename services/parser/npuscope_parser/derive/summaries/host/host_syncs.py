"""Adds up the calls in which the host waits for the device."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Intervals, Times
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.host_summaries import HOST_SYNCS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import bounds, by_start, take, take_or_null, to_numpy
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.step_numbers import step_on_host
from npuscope_parser.derive.summaries._buckets import Buckets, codes_of
from npuscope_parser.derive.summaries._timeline import outermost, spans_named, unexplained_idle
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

_SYNC = r"^(AscendCL@)?aclrtSynchronize(Stream|Device|Event)|^cuda(Stream|Device|Event)Synchronize"
# Ops that read a device value, and so wait for it.
_READ = r"^aten::(item|_local_scalar_dense|is_nonzero|nonzero|to|copy_|equal|masked_select|index|_?unique2?)$"
_SLOW_READ_NS = 1_000_000


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    syncs = outermost(spans_named(data, _SYNC))
    if not len(syncs):
        # Level0 records no runtime calls, but only a wait makes reading one number slow.
        syncs = outermost(spans_named(data, "^aten::item$"))
        syncs = syncs.filter(pc.greater(syncs["duration_ns"], _SLOW_READ_NS))
    if not activity or not len(syncs):
        return HOST_SYNCS.empty()
    syncs = by_start(syncs)
    starts, ends = bounds(syncs)
    reads = outermost(spans_named(data, _READ, "stack"))
    callers = take_or_null(reads, _enclosing(reads, syncs))
    names = pc.coalesce(callers["name"].cast(pa.string()), syncs["name"].cast(pa.string()))
    steps = step_on_host(data.tables[STEPS], starts)
    sites = Buckets([codes_of(steps), codes_of(names), codes_of(callers["stack"])], ends - starts)
    return HOST_SYNCS.of(
        {
            "step": take(steps, sites.longest_rows),
            "name": take(names, sites.longest_rows),
            "call_count": sites.counts,
            "total_ns": sites.sum(ends - starts),
            "longest_start_ns": starts[sites.longest_rows],
            "communication_ns": sites.sum((activity.communicating - activity.computing).covered(starts, ends)),
            "idle_ns": sites.sum(_idle_caused(unexplained_idle(data, activity), starts, ends)),
        }
    )


def _enclosing(outer: pa.Table, inner: pa.Table) -> Times:
    """For each inner span, the outer one around it on its thread, or -1. `outer` is by thread and start."""
    found = np.full(len(inner), -1)
    (outer_starts, outer_ends), (starts, ends) = bounds(outer), bounds(inner)
    outer_threads, threads = to_numpy(outer["thread"]), to_numpy(inner["thread"])
    for thread in np.intersect1d(outer_threads, threads):
        candidates, own = np.flatnonzero(outer_threads == thread), threads == thread
        place = np.searchsorted(outer_starts[candidates], starts[own], side="right") - 1
        found[own] = np.where((place >= 0) & (outer_ends[candidates[place]] >= ends[own]), candidates[place], -1)
    return found


def _idle_caused(idle: Intervals, starts: Times, ends: Times) -> Times:
    """Without the wait, the host would be ahead by the wait's length at most, which bounds the idle time after it."""
    if not idle:
        return np.zeros(len(starts), np.int64)
    gap = np.searchsorted(idle.starts, ends, side="right") - 1
    gap_end = np.where(gap >= 0, np.maximum(idle.ends[gap], ends), ends)
    until = np.minimum(gap_end, ends + (ends - starts))
    until[:-1] = np.minimum(until[:-1], starts[1:])
    return idle.covered(starts, until)


SUMMARY = Summary(HOST_SYNCS, needs=(HOST_SPANS, STEPS, KERNELS), build=build)
