"""Adds up like host calls."""

import numpy as np
import pyarrow as pa

from npuscope.tables.host import HOST_SPANS
from npuscope.tables.host_summaries import HOST_SUMS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import bounds, one_of, take, where
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.step_numbers import step_on_host
from npuscope_parser.derive.summaries._buckets import Buckets, codes_of
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    spans = data.tables[HOST_SPANS].select(["kind", "name", "start_ns", "duration_ns"])
    spans = where(spans, ~one_of(spans["kind"], ["python"]))
    if not len(spans):
        return HOST_SUMS.empty()
    starts, ends = bounds(spans)
    steps = step_on_host(data.tables[STEPS], starts)
    durations = ends - starts
    calls = Buckets([codes_of(steps), codes_of(spans["kind"]), codes_of(spans["name"])], durations)
    sums = {
        "step": take(steps, calls.longest_rows),
        "kind": take(spans["kind"], calls.longest_rows),
        "name": take(spans["name"], calls.longest_rows),
        "call_count": calls.counts,
        "total_ns": calls.sum(durations),
        "shortest_ns": calls.reduce(np.minimum, durations),
        "longest_ns": durations[calls.longest_rows],
        "longest_start_ns": starts[calls.longest_rows],
    }
    if activity:
        sums["idle_ns"] = calls.sum(activity.idle.covered(starts, ends))
    return HOST_SUMS.of(sums)


SUMMARY = Summary(HOST_SUMS, needs=(HOST_SPANS, STEPS), build=build)
