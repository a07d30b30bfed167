"""Views of a capture's timeline that several summaries share."""

import numpy as np
import pyarrow as pa

from npuscope.intervals import Intervals, Times
from npuscope.tables.host import HOST_SPANS, STALLS
from npuscope_parser.columns import bounds, by_start, matches, take, to_numpy, union, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.readers.assembly import CaptureData


def unexplained_idle(data: CaptureData, activity: Activity) -> Intervals:
    """Idle time outside data fetches and garbage collections, which are accounted for in `stalls`."""
    return activity.idle - union(data.get(STALLS))


def spans_named(data: CaptureData, pattern: str, *columns: str) -> pa.Table:
    spans = data.tables[HOST_SPANS]
    return where(spans.select(["name", "start_ns", "duration_ns", "thread", *columns]), matches(spans["name"], pattern))


def outermost(spans: pa.Table) -> pa.Table:
    """The spans that no other one on their thread encloses, by thread and start."""
    if not len(spans):
        return spans
    starts, ends = bounds(spans)
    threads = to_numpy(spans["thread"])
    order = np.lexsort((-ends, starts, threads))
    kept = [_unenclosed(rows, starts, ends) for rows in np.split(order, np.flatnonzero(np.diff(threads[order])) + 1)]
    return take(spans, np.concatenate(kept))


def _unenclosed(rows: Times, starts: Times, ends: Times) -> Times:
    reach_before = np.append(np.iinfo(np.int64).min, np.maximum.accumulate(ends[rows]))[:-1]
    return np.asarray(rows[starts[rows] >= reach_before])


def timed_steps(steps: pa.Table) -> tuple[pa.Table, Times, Times]:
    """The steps that have a span on the device, in order of time, with their starts and ends."""
    steps = by_start(steps.select(["step", "start_ns", "end_ns"]).drop_null())
    return steps, to_numpy(steps["start_ns"]), to_numpy(steps["end_ns"])
