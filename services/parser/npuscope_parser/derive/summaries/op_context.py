"""What the device and the host did around each communication op."""

import numpy as np
import pyarrow as pa

from npuscope.intervals import Intervals, Times
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES, STALLS
from npuscope.tables.kernel_kinds import ATTENTION_KERNEL, EXPERT_KERNEL
from npuscope.tables.op_summaries import OP_CONTEXT
from npuscope_parser.columns import Mask, bounds, to_numpy, union, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.fused_collectives import is_of_kind
from npuscope_parser.derive.stalls import stalls_without_compute
from npuscope_parser.derive.summaries._timeline import spans_named
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

# Time stamps can be this far off, as long as that is a small share of the gap.
_STAMP_ERROR_NS = 500_000
_STAMP_ERROR_RATIO = 0.05
# Between two launches, the time beyond this in which the device is busy is taken for a wait.
_MOST_HIDDEN_WORK_NS = 1_000_000
# The device's clock can be this far behind the host's.
_CLOCK_ERROR_NS = 50_000
_WAITING_CALL = r"(?i)synchronize|^aten::(item|_local_scalar_dense|nonzero|to|_to_copy|copy_)$"
_LEAST_WAIT_NS = 100_000
# The launch queue limits the host if this share of the launches find it this near its deepest.
_LEVEL_SHARE = 0.2
_FULL_QUEUE_RATIO = 0.95
_LEAST_QUEUE_COUNT = 32


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    if not activity:
        return OP_CONTEXT.empty()
    ops = data.tables[COMM_OPS]
    starts, ends = bounds(ops)
    previous = np.append(activity.start_ns, starts)[:-1]
    columns = {"op_index": ops["op_index"], **_gaps_at(activity.computing, ends, activity.start_ns)}
    for name, pattern in (("attention", ATTENTION_KERNEL), ("expert", EXPERT_KERNEL)):
        running = union(where(activity.kernels, is_of_kind(activity.kernels, pattern)))
        columns[f"{name}_before_ns"] = running.covered(previous, starts)
        columns[f"{name}_during_ns"] = running.covered(starts, ends)
    if STALLS in data.tables:
        for name, stalled in stalls_without_compute(data, activity).items():
            columns[f"{name}_during_ns"] = stalled.covered(starts, ends)
    if len(launches := data.get(LAUNCHES).select(["device_start_ns", "host_ns"]).drop_null()):
        columns |= _launch_times(data, activity, launches, starts)
    return OP_CONTEXT.of(columns)


def _gaps_at(computing: Intervals, moments: Times, capture_start_ns: int) -> dict[str, Times | pa.Array]:
    """The gap in compute that is open at each moment. One that never closes has no second part."""
    last_ends = np.append(capture_start_ns, computing.ends)
    following = computing.starts.searchsorted(moments)
    # A kernel that waited for an op can be stamped as starting just before the op's end.
    latest = np.maximum(following - 1, 0)
    resumed = np.append(computing.starts, 0)[latest]
    is_stamp_error = moments - resumed < np.minimum(_STAMP_ERROR_NS, _STAMP_ERROR_RATIO * (resumed - last_ends[latest]))
    following = np.where(is_stamp_error, latest, following)
    last_end = last_ends[following]
    is_computing, is_last = last_end > moments, following == len(computing)
    until_next = np.maximum(np.append(computing.starts, 0)[following] - moments, 0)
    return {
        "gap_before_end_ns": np.maximum(moments - last_end, 0),
        "gap_after_end_ns": pa.array(np.where(is_computing, 0, until_next), mask=is_last & ~is_computing),
    }


def _launch_times(data: CaptureData, activity: Activity, launches: pa.Table, op_starts: Times) -> dict[str, pa.Array]:
    launches = launches.sort_by("device_start_ns")
    started, host_times = to_numpy(launches["device_start_ns"]), to_numpy(launches["host_ns"])
    own = np.minimum(started.searchsorted(op_starts), len(started) - 1)
    is_unknown, launched = started[own] != op_starts, np.sort(host_times)
    work = _host_work(data, activity, launched)
    work[_is_queue_full(np.arange(len(launched)) - started.searchsorted(launched))] = 0
    return {
        "queued_ns": pa.array(op_starts - host_times[own], mask=is_unknown),
        "launching_ns": pa.array(np.cumsum(work)[launched.searchsorted(host_times[own])], mask=is_unknown),
    }


def _host_work(data: CaptureData, activity: Activity, launched: Times) -> Times:
    """Per launch, in order: the time since the one before, without stalls and without waits for the device."""
    starts = np.append(launched[0], launched[:-1])
    other_things = union(data.get(STALLS))
    if HOST_SPANS in data.tables:
        calls = spans_named(data, _WAITING_CALL)
        other_things |= union(where(calls, to_numpy(calls["duration_ns"]) > _LEAST_WAIT_NS))

    def own_time(since: Times, until: Times) -> Times:
        return until - since - other_things.covered(since, until)

    # A wait need not show as a call, but none outlasts the device's work.
    last_busy = np.append(0, activity.busy.ends)[activity.busy.starts.searchsorted(launched - _CLOCK_ERROR_NS)]
    ran_dry = np.clip(last_busy, starts, launched)
    return np.minimum(own_time(starts, ran_dry), _MOST_HIDDEN_WORK_NS) + own_time(ran_dry, launched)


def _is_queue_full(depth: Times) -> Mask:
    """Per launch, from the number of kernels that were queued then. A full queue holds that number level."""
    is_near_deepest = depth >= _FULL_QUEUE_RATIO * depth.max()
    is_level = depth.max() >= _LEAST_QUEUE_COUNT and is_near_deepest.mean() > _LEVEL_SHARE
    return np.asarray(is_near_deepest & is_level)


SUMMARY = Summary(OP_CONTEXT, needs=(COMM_OPS, KERNELS), build=build)
