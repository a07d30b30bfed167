"""Sorts the device's idle time into short gaps and long ones, and finds what the host did in the longest."""

import numpy as np
import pyarrow as pa

from npuscope.intervals import Times
from npuscope.tables.device import KERNELS
from npuscope.tables.device_summaries import IDLE_GAPS, LONG_GAP_NS
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import bounds, matches, take, take_or_null, to_numpy, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.summaries._buckets import Buckets
from npuscope_parser.derive.summaries._timeline import timed_steps, unexplained_idle
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

_NAMED_GAP_COUNT = 20
# A call that is this many times longer than a gap, such as the training loop, says nothing about it.
_WIDEST_CALL_FACTOR = 3


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    steps, step_starts, step_ends = timed_steps(data.tables[STEPS])
    if not activity or not len(steps):
        return IDLE_GAPS.empty()
    idle = unexplained_idle(data, activity)
    in_a_step = idle.starts < step_ends.max()
    starts, ends = idle.starts[in_a_step], idle.ends[in_a_step]
    if not len(starts):
        nothing = {"is_lead_in": False, "is_long": False, "gap_count": 0, "total_ns": 0}
        return IDLE_GAPS.of_rows([{"step": steps["step"][0].as_py(), **nothing}])
    durations = ends - starts
    is_long = durations >= LONG_GAP_NS
    # Graph mode marks a step's end just after its last kernel, so a long gap is placed by its middle.
    moments = starts + is_long * durations // 2
    step_rows = np.minimum(np.searchsorted(np.maximum.accumulate(step_ends), moments, side="right"), len(steps) - 1)
    is_lead_in = moments < step_starts[step_rows]
    gaps = Buckets([step_rows, is_lead_in.astype(np.int64), np.cumsum(is_long) * is_long], durations)
    rows = gaps.longest_rows
    calls = _covering_calls(data.get(HOST_SPANS), starts[rows], ends[rows])
    return IDLE_GAPS.of(
        {
            "step": take(steps["step"], step_rows[rows]),
            "is_lead_in": is_lead_in[rows],
            "is_long": is_long[rows],
            "gap_count": gaps.counts,
            "total_ns": gaps.sum(durations),
            "name": calls["name"],
            "host_start_ns": calls["start_ns"],
        }
    )


def _covering_calls(spans: pa.Table, starts: Times, ends: Times) -> pa.Table:
    """One row per gap, all null where it has no call."""
    spans = spans.select(["name", "start_ns", "duration_ns"])
    spans = where(spans, to_numpy(spans["duration_ns"]) >= LONG_GAP_NS // 2)
    spans = where(spans, ~matches(spans["name"], "^(ProfilerStep#|Runtime@)"))
    span_starts, span_ends = bounds(spans)
    lengths, durations = span_ends - span_starts, ends - starts
    found = np.full(len(starts), -1)
    for gap in np.argsort(-durations, kind="stable")[:_NAMED_GAP_COUNT]:
        covered = np.minimum(span_ends, ends[gap]) - np.maximum(span_starts, starts[gap])
        fitting = np.flatnonzero((2 * covered >= durations[gap]) & (lengths <= _WIDEST_CALL_FACTOR * durations[gap]))
        if len(fitting) and durations[gap] >= LONG_GAP_NS:
            found[gap] = fitting[np.argmin(lengths[fitting])]
    return take_or_null(spans, found)


SUMMARY = Summary(IDLE_GAPS, needs=(KERNELS, STEPS), build=build)
