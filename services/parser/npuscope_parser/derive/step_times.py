"""Splits each step into compute, communication and idle time, where the export has not."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.tables.communication import COMM_OPS
from npuscope.tables.kernel_kinds import FUSED_COLLECTIVES
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import bounds, one_of, to_numpy, union, with_known
from npuscope_parser.derive.activity import Activity
from npuscope_parser.readers.assembly import CaptureData

_SPLIT = ("computing_ns", "communication_ns", "exposed_communication_ns", "free_ns")


def time_steps(data: CaptureData, activity: Activity | None) -> None:
    if STEPS not in data.tables:
        return
    ops = data.get(COMM_OPS).select(["step", "start_ns", "duration_ns"])
    if activity:
        events = pa.concat_tables([activity.kernels.select(ops.column_names), ops])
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
        if one_of(data.get(COMM_OPS)["op_type"], FUSED_COLLECTIVES).any():
            # The export took their waiting for compute.
            data.update(STEPS, **{name: pa.nulls(len(data.tables[STEPS]), pa.int64()) for name in _SPLIT})
    data.fill_in(STEPS, STEPS.of(times))


def _spans(events: pa.Table) -> pa.Table:
    """A side stream can run a step's first events during the step before. That time counts for the earlier step."""
    starts, ends = bounds(events)
    steps, place = np.unique(to_numpy(events["step"]), return_inverse=True)
    last_ns = np.zeros(len(steps), np.int64)
    np.maximum.at(last_ns, place, ends)
    earliest = np.append(0, np.maximum.accumulate(last_ns))[place]
    counts = ends >= earliest
    first_ns = last_ns.copy()
    np.minimum.at(first_ns, place[counts], np.maximum(starts, earliest)[counts])
    return STEPS.of({"step": steps, "start_ns": first_ns, "end_ns": last_ns})
