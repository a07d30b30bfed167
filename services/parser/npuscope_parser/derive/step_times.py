"""Splits each step into compute, communication and idle time, where the export has not."""

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import aggregate, bounds, to_numpy, union, with_known
from npuscope_parser.derive.activity import Activity
from npuscope_parser.readers.assembly import CaptureData


def time_steps(data: CaptureData, activity: Activity | None) -> None:
    if STEPS not in data.tables:
        return
    ops = data.get(COMM_OPS).select(["step", "start_ns", "duration_ns"])
    if activity:
        events = pa.concat_tables([activity.kernels, ops])
        data.fill_in(STEPS, _spans(with_known(events, "step")))
    steps = data.tables[STEPS]
    steps = with_known(steps, "start_ns")
    starts, ends = to_numpy(steps["start_ns"]), to_numpy(steps["end_ns"])
    times = {"step": steps["step"], "preparing_ns": pc.subtract(steps["start_ns"], steps["host_start_ns"])}
    if COMM_OPS in data.tables and not ops["start_ns"].null_count:
        times["communication_ns"] = union(ops).covered(starts, ends)
    if activity:
        computing = activity.computing.covered(starts, ends)
        busy = activity.busy.covered(starts, ends)
        times |= {
            "computing_ns": computing,
            "communication_ns": activity.communicating.covered(starts, ends),
            "exposed_communication_ns": busy - computing,
            "free_ns": ends - starts - busy,
        }
    data.fill_in(STEPS, STEPS.of(times))


def _spans(events: pa.Table) -> pa.Table:
    starts, ends = bounds(events)
    spans = pa.table({"step": events["step"], "start_ns": starts, "end_ns": ends})
    return STEPS.of(aggregate(spans, ["step"], start_ns="min", end_ns="max").sort_by("step"))
