"""Finds the idle time before kernels that the host had already handed to the device."""

import numpy as np
import pyarrow as pa

from npuscope.intervals import Times
from npuscope.tables.device import KERNELS
from npuscope.tables.device_summaries import LONG_GAP_NS, QUEUED_GAPS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import aggregate, bounds, by_start, one_of, take, to_numpy, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.summaries._timeline import timed_steps, unexplained_idle
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

# No host launches one kernel after another this quickly, so such a gap is the device's own.
_DEVICE_GAP_NS = 3_000
_NEVER = np.iinfo(np.int64).max


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    steps, step_starts, step_ends = timed_steps(data.tables[STEPS])
    if not activity or not len(steps):
        return QUEUED_GAPS.empty()
    idle = unexplained_idle(data, activity)
    step_rows = np.minimum(np.searchsorted(np.maximum.accumulate(step_ends), idle.starts, "right"), len(steps) - 1)
    durations, handed_over = idle.ends - idle.starts, _handed_over(data, idle.ends)
    is_queued = np.where(handed_over == _NEVER, durations < _DEVICE_GAP_NS, handed_over <= idle.starts)
    is_queued &= (durations < LONG_GAP_NS) & (idle.starts >= step_starts[step_rows]) & (idle.starts < step_ends.max())
    gaps = {"step": take(steps["step"], step_rows), "gap_count": durations, "total_ns": durations}
    return QUEUED_GAPS.of(aggregate(where(pa.table(gaps), is_queued), ["step"], gap_count="count", total_ns="sum"))


def _handed_over(data: CaptureData, device_starts: Times) -> Times:
    """When the host was done launching what started at each of these times; `_NEVER` if that was not recorded."""
    launches = data.get(LAUNCHES).select(["device_start_ns", "host_ns"]).drop_null().sort_by("device_start_ns")
    started = np.append(to_numpy(launches["device_start_ns"]), _NEVER)
    own = started.searchsorted(device_starts)
    launched = np.where(started[own] == device_starts, np.append(to_numpy(launches["host_ns"]), _NEVER)[own], _NEVER)
    # torch_npu only queues a launch, and a second thread takes the launches to the device in the same order.
    spans = data.get(HOST_SPANS).select(["kind", "start_ns", "duration_ns"])
    enqueues, dequeues = (by_start(where(spans, one_of(spans["kind"], [kind]))) for kind in ("enqueue", "dequeue"))
    if not (len(enqueues) and len(dequeues)):
        return np.asarray(launched)
    (enqueued, _), (dequeued, taken) = bounds(enqueues), bounds(dequeues)
    # An enqueue's own dequeue starts after it, and after that of the enqueue before.
    places = np.arange(len(enqueued))
    dequeue = np.minimum(places + np.maximum.accumulate(dequeued.searchsorted(enqueued) - places), len(taken) - 1)
    return np.asarray(
        np.maximum(launched, taken[dequeue[np.minimum(enqueued.searchsorted(launched), len(enqueued) - 1)]])
    )


SUMMARY = Summary(QUEUED_GAPS, needs=(KERNELS, STEPS), build=build)
