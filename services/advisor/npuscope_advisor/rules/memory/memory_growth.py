"""Tensor memory that rises with every step."""

from collections.abc import Iterator

import numpy as np

from npuscope_advisor.framework.needs import ALLOCATOR, steps_need
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.memory import memory_peaks


def check(context: Context) -> Iterator[Observation]:
    run = context.run
    growth = np.zeros((len(run.ranks), 1))
    for place, floors in enumerate(run.derived(memory_peaks).grid("lowest_allocated_bytes")):
        rises = np.diff(floors[floors > 0])
        growth[place] = rises.min() if len(rises) > 1 else 0
    if ranks := context.steps.ranks_where(growth > context.thresholds["step_mib"] * 2**20):
        yield Observation(ranks, {"growth_bytes": growth.max()}, is_prominent=True)


RULE = Rule(check, needs=(ALLOCATOR, steps_need(3)))
