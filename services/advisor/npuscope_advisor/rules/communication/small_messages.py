"""Transfers too small to reach the link's speed."""

from collections.abc import Iterator

import numpy as np

from npuscope_advisor.framework.needs import PACKETS
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.communication import (
    is_rdma,
    lost_share,
    packets,
    size_bytes,
    speed,
    transfers_in,
)

_MIB = 2**20


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    rows = context.run.derived(packets)
    is_small = rows["packet_bytes"] < np.where(is_rdma(rows), limits["rdma_mib"], limits["in_host_mib"]) * _MIB
    small = rows.where(is_small)
    full_speed = np.full(len(small), limits["link_gb_per_s"])
    # What a link loses against others at the same size is not down to the size.
    lost = lost_share(small, full_speed) - lost_share(small, np.minimum(small["usual_speed"], full_speed))
    lost_ns = small.grid(small["exposed_ns"] * lost)
    if ranks := steps.ranks_over(lost_ns, limits["step_ratio"]):
        figures = {
            "transfer_count": small.mean("call_count", ranks),
            "bytes_ratio": size_bytes(small.of_ranks(ranks)).sum() / size_bytes(rows.of_ranks(ranks)).sum(),
            "small_gb_per_s": speed(small.of_ranks(ranks)),
        }
        yield Observation(ranks, figures, lost_ns, examples=small.examples(ranks), source=transfers_in(small))


RULE = Rule(check, needs=(PACKETS,), ascend_only=True)
