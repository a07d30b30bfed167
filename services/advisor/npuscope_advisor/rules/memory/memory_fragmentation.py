"""An allocator that holds much more than tensors ever use."""

from collections.abc import Iterator

from npuscope_advisor.framework.needs import ALLOCATOR
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.memory import GIB, peak_bytes, worst_place


def check(context: Context) -> Iterator[Observation]:
    run, limits = context.run, context.thresholds
    used, held = peak_bytes(run, "allocated_bytes"), peak_bytes(run, "reserved_bytes")
    spare = held - used
    if ranks := context.steps.ranks_where((spare > limits["spare_ratio"] * used) & (spare > limits["spare_gib"] * GIB)):
        place = worst_place(run, spare, ranks)
        yield Observation(ranks, {"allocated_bytes": used[place, 0], "reserved_bytes": held[place, 0]})


RULE = Rule(check, needs=(ALLOCATOR,))
