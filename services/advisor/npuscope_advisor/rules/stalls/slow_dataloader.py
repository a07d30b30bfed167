"""Data fetches that are slow, or that together leave the device idle."""

from collections.abc import Iterator

import numpy as np

from npuscope.model.replay.sources import FETCHES
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_DATALOADER
from npuscope_advisor.framework.needs import HOST_TRACE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.stalls import stalls, worst


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    fetches = stalls(context.run, "dataloader")
    idle_ns = fetches.grid("idle_ns")
    starved = steps.ranks_where(idle_ns > limits["idle_step_ratio"] * steps.length_ns)
    ranks = sorted({*starved, *fetches.where(fetches["duration_ns"] >= limits["slow_fetch_ms"] * 1e6).ranks})
    if not (slow := fetches.of_ranks(ranks)):
        return
    figures = {"worst_ns": slow["duration_ns"].max(), "total_ns": slow["duration_ns"].sum(), "fetch_count": len(slow)}
    if is_idle_known := not np.isnan(slow["idle_ns"]).all():
        figures |= {"idle_ns": np.nansum(slow["idle_ns"]), "step_idle_ns": steps.mean(idle_ns, ranks)}
    is_single_process = len(slow.matching("SingleProcess")) == len(slow)
    yield Observation(
        ranks,
        figures,
        idle_ns,
        variant="default" if is_idle_known else "idle_unknown",
        suggestions=["storage", "workers"] if is_single_process else None,
        examples=worst(slow),
        is_prominent=True,
        source=FETCHES,
    )


RULE = Rule(check, needs=(HOST_TRACE,), cause_kinds=(CAUSE_KIND_DATALOADER,))
