"""RDMA transfers that stall for as long as a retransmission timeout."""

from collections.abc import Iterator

import numpy as np

from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_LINK
from npuscope_advisor.framework.needs import PACKETS
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.communication import (
    is_rdma,
    packets,
)
from npuscope_advisor.views.rows import Rows

_STALLED = """
SELECT rank, step, comm_ops.name, comm_sizes.duration_ns AS total_ns, comm_ops.duration_ns AS op_ns,
    format('{:,} B', packet_bytes * packet_count) AS detail, packet_bytes * packet_count / $speed AS expected_ns
FROM comm_sizes JOIN comm_ops USING (rank, op_index)
WHERE transport = 'RDMA' AND total_ns - expected_ns >= $stall_ns AND total_ns >= $factor * expected_ns
"""


def check(context: Context) -> Iterator[Observation]:
    limits = context.thresholds
    if not is_rdma(context.run.derived(packets)).any():
        return
    parameters = {
        "speed": limits["link_gb_per_s"],
        "stall_ns": limits["stall_ms"] * 1e6,
        "factor": limits["slowdown_factor"],
    }
    if stalled := Rows.query(context.run, _STALLED, parameters):
        lost_ns = np.minimum(stalled["total_ns"] - stalled["expected_ns"], stalled["op_ns"])
        # Every other rank waits out the stall, and gains as much.
        savings_ns = np.broadcast_to(stalled.grid(lost_ns).max(axis=0), context.steps.shape)
        figures = {"stall_count": len(stalled), "worst_ns": lost_ns.max()}
        yield Observation(
            stalled.ranks, figures, savings_ns, examples=stalled.examples(stalled.ranks), is_prominent=True, source=None
        )


RULE = Rule(check, needs=(PACKETS,), ascend_only=True, cause_kinds=(CAUSE_KIND_SLOW_LINK,))
