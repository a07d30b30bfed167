"""Transfers that slow down while compute runs beside them."""

from collections.abc import Iterator

import numpy as np

from npuscope_advisor.framework.needs import PACKETS, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.communication import (
    family_speeds,
    lost_share,
    packets,
    speed,
    transfers_in,
)

_SMALLEST_BYTES = 2**20


def check(context: Context) -> Iterator[Observation]:
    rows = context.run.derived(packets)
    is_overlapped = rows["is_overlapped"] == 1
    lost = lost_share(rows, family_speeds(rows, ~is_overlapped))
    is_slowed = (
        is_overlapped & (rows["packet_bytes"] >= _SMALLEST_BYTES) & (lost > context.thresholds["slowdown_ratio"])
    )
    if slowed := rows.where(is_slowed):
        alone = rows.where(~is_overlapped & np.isin(rows["family"], slowed["family"]))
        figures = {"overlapped_gb_per_s": speed(slowed), "alone_gb_per_s": speed(alone)}
        savings_ns = slowed.grid(slowed["exposed_ns"] * lost[is_slowed])
        yield Observation(
            slowed.ranks, figures, savings_ns, examples=slowed.examples(slowed.ranks), source=transfers_in(slowed)
        )


RULE = Rule(check, needs=(PACKETS, TIMELINE), ascend_only=True)
