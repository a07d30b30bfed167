"""Transfers within a host whose size is no multiple of 512 bytes."""

from collections.abc import Iterator

import numpy as np

from npuscope_advisor.framework.needs import PACKETS
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.communication import (
    family_speeds,
    is_rdma,
    lost_share,
    packets,
    speed,
    transfers_in,
)

_ALIGNMENT_BYTES = 512


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    rows = context.run.derived(packets)
    is_unaligned = (
        ~is_rdma(rows) & (rows["packet_bytes"] > _ALIGNMENT_BYTES) & (rows["packet_bytes"] % _ALIGNMENT_BYTES > 0)
    )
    # A rank may carry the odd remainder of every message over one link, and so have no aligned transfer there.
    own_speeds, job_speeds = (family_speeds(rows, ~is_unaligned, column) for column in ("family", "job_family"))
    aligned_speeds = np.where(np.isnan(own_speeds), job_speeds, own_speeds)
    lost = lost_share(rows, aligned_speeds)
    is_suspect = is_unaligned & (np.isnan(aligned_speeds) | (lost > limits["slowdown_ratio"]))
    suspects = rows.where(is_suspect)
    ranks = steps.ranks_over(suspects.grid("exposed_ns"), limits["step_ratio"])
    figures = {
        "transfer_count": suspects.mean("call_count", ranks),
        "unaligned_gb_per_s": speed(suspects.of_ranks(ranks)),
    }
    savings_ns = suspects.grid(suspects["exposed_ns"] * lost[is_suspect])
    yield Observation(ranks, figures, savings_ns, examples=suspects.examples(ranks), source=transfers_in(suspects))


RULE = Rule(check, needs=(PACKETS,), ascend_only=True)
