"""Steps that take much longer than the usual one."""

from collections.abc import Iterator

import numpy as np

from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_DATALOADER, CAUSE_KIND_GC, CAUSE_KIND_HOST, CAUSE_KIND_SLOW_COMPUTE
from npuscope_advisor.framework.needs import steps_need
from npuscope_advisor.framework.rule import Context, Example, Observation, Rule


def check(context: Context) -> Iterator[Observation]:
    steps = context.steps
    checked = steps.of_ranks(context.ranks) & (steps.length_ns > 0)
    # The first step also pays for the profiler's start.
    checked[:, 0] = False
    columns = np.flatnonzero(checked.any(axis=0))
    periods = np.where(checked, steps.length_ns, np.nan)
    lengths = np.nanmedian(periods[:, columns], axis=0)
    usual, slow = np.median(lengths), np.percentile(lengths, 95, method="higher")
    if slow > context.thresholds["slow_factor"] * usual:
        savings_ns = np.zeros(steps.shape)
        savings_ns[:, columns] = np.where(lengths > context.thresholds["slow_factor"] * usual, lengths - usual, 0)
        slowest = [place for place in np.argsort(-lengths, kind="stable") if savings_ns[0, columns[place]]]
        examples = [Example(f"step {context.run.steps[columns[place]]}", "", lengths[place]) for place in slowest]
        yield Observation(
            context.ranks, {"median_ns": usual, "slow_ns": slow}, savings_ns, examples=examples, source=None
        )


RULE = Rule(
    check,
    needs=(steps_need(5),),
    cause_kinds=(CAUSE_KIND_GC, CAUSE_KIND_DATALOADER, CAUSE_KIND_HOST, CAUSE_KIND_SLOW_COMPUTE),
)
