"""Data fetches and garbage collections, and what each op had to wait for on its own rank."""

import numpy as np
import pyarrow as pa

from npuscope.intervals import Intervals
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.host import HOST_SPANS, STALLS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import bounds, matches, one_of, starts_of_runs, take, union, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.step_numbers import step_on_host
from npuscope_parser.readers.assembly import CaptureData

# PyTorch's own range around a fetch, the frame that a stack trace shows around it, and torch_npu's MSTX range.
_FETCH = r"^enumerate\(DataLoader\)|dataloader\.py\(\d+\): __next__$|^dataloader$"
_PROFILER_RANGE = r"^enumerate\(DataLoader\)"


def find_stalls(data: CaptureData, activity: Activity | None) -> None:
    spans = data.get(HOST_SPANS).select(["kind", "name", "stack", "start_ns", "duration_ns"])
    # CANN's calls alone cannot show a fetch, so finding none there would be a false all-clear.
    if not one_of(spans["kind"], ["op", "python", "gc"]).any():
        return
    fetches, collections = where(spans, matches(spans["name"], _FETCH)), where(spans, one_of(spans["kind"], ["gc"]))
    data.tables[STALLS] = pa.concat_tables(
        _outermost(found, kind, data, activity) for found, kind in ((fetches, "dataloader"), (collections, "gc"))
    )


def _outermost(spans: pa.Table, kind: str, data: CaptureData, activity: Activity | None) -> pa.Table:
    """One row per nest of spans. PyTorch's range names and times it where there is one, as a frame adds overhead."""
    if not len(spans):
        return STALLS.empty()
    starts, ends = bounds(spans)
    order = np.lexsort((-ends, starts))
    nest = np.empty(len(spans), np.int64)
    nest[order] = np.cumsum(np.append(False, starts[order][1:] >= np.maximum.accumulate(ends[order])[:-1]))
    is_frame = ~matches(spans["name"], _PROFILER_RANGE)
    best_first = np.lexsort((starts - ends, is_frame, nest))
    stalls = take(spans, best_first[starts_of_runs(nest[best_first])])
    starts, ends = bounds(stalls)
    return STALLS.of(
        {name: stalls[name] for name in ("name", "stack", "start_ns", "duration_ns")}
        | {"kind": pa.repeat(kind, len(stalls)), "step": step_on_host(data.tables[STEPS], starts)}
        | ({"idle_ns": activity.idle.covered(starts, ends)} if activity else {})
    )


def time_op_lead_ups(data: CaptureData, activity: Activity | None) -> None:
    if not activity or COMM_OPS not in data.tables:
        return
    starts, ends = bounds(data.tables[COMM_OPS])
    previous = np.append(activity.start_ns, starts)[:-1]
    columns = {
        "overlapped_ns": activity.computing.covered(starts, ends),
        "compute_before_ns": activity.computing.covered(previous, starts),
        "idle_before_ns": activity.idle.covered(previous, starts),
    }
    if STALLS in data.tables:
        for name, stalled in stalls_without_compute(data, activity).items():
            columns[f"{name}_before_ns"] = stalled.covered(previous, starts)
    data.update(COMM_OPS, **columns)


def stalls_without_compute(data: CaptureData, activity: Activity) -> dict[str, Intervals]:
    """By kind of stall. A collection inside a fetch counts as a collection."""
    stalls = data.tables[STALLS]
    fetching, collecting = (union(where(stalls, one_of(stalls["kind"], [kind]))) for kind in ("dataloader", "gc"))
    return {"dataloader": fetching - collecting - activity.computing, "gc": collecting - activity.computing}
