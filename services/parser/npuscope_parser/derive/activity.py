"""When the device computed, communicated and idled."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Intervals
from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import COMMUNICATION_KERNEL, KERNELS
from npuscope.tables.kernel_kinds import FUSED_COLLECTIVE
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import matches, union, where
from npuscope_parser.derive.fused_collectives import is_of_kind
from npuscope_parser.readers.assembly import CaptureData

# How far the kernels may fall short of the export's own compute time before they count as incomplete.
_MISSING_COMPUTE_RATIO = 0.02


@dataclass(frozen=True)
class Activity:
    # When the first step began on the host, or else on the device.
    start_ns: int
    # The step, start, duration, name and type of the kernels that compute.
    kernels: pa.Table
    computing: Intervals
    communicating: Intervals
    busy: Intervals
    idle: Intervals


def trace_activity(data: CaptureData) -> Activity | None:
    """None without a whole timeline, as missing kernels would pass for idle time."""
    kernels, ops, steps = data.get(KERNELS), data.get(COMM_OPS), data.get(STEPS)
    kernels = kernels.select(["step", "start_ns", "duration_ns", "name", "op_type"])
    kernels = where(kernels, ~matches(kernels["name"], COMMUNICATION_KERNEL))
    if KERNELS not in data.tables or kernels["start_ns"].null_count or ops["start_ns"].null_count:
        return None
    # An export counts the kernels that are fused with a collective as compute.
    listed, is_fused = union(kernels), is_of_kind(kernels, FUSED_COLLECTIVE)
    kernels = where(kernels, ~is_fused)
    computing, communicating = union(kernels) if is_fused.any() else listed, union(ops)
    stated_ns = pc.sum(steps["computing_ns"]).as_py() or 0
    if data.has_holes and not stated_ns:
        data.problems.append(("", phrase("lost_device_work")))
        return None
    if listed.total < stated_ns * (1 - _MISSING_COMPUTE_RATIO):
        message = phrase("few_kernels", share=float(listed.total / stated_ns))
        data.problems.append((data.sources.get(KERNELS, ""), message))
        return None
    if (
        (data.problems or data.lost_files)
        and len(kernels)
        and (pc.max(ops["step"]).as_py() or 0) > (pc.max(kernels["step"]).as_py() or 0)
    ):
        message = phrase("no_last_kernels")
        data.problems.append((data.sources.get(KERNELS, ""), message))
        return None
    if not (busy := computing | communicating):
        return None
    host_start, host_end = pc.min(steps["host_start_ns"]).as_py(), pc.max(steps["host_end_ns"]).as_py()
    start_ns = min(int(busy.starts[0]), host_start or int(busy.starts[0]))
    idle = busy.gaps(start_ns, max(int(busy.ends[-1]), host_end or 0))
    return Activity(start_ns, kernels, computing, communicating, busy, idle)
