"""Collectives after the backward pass, as graph mode's step trace shows them."""

from collections.abc import Iterator

from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.iterations import iterations


def check(context: Context) -> Iterator[Observation]:
    if not (rows := context.run.derived(iterations)):
        return
    steps, limits = context.steps, context.thresholds
    tail_ns = rows.grid("tail_ns")
    ranks = steps.ranks_over(tail_ns, limits["step_ratio"])
    figures = {"tail_ns": steps.mean(tail_ns, ranks), "passes_ns": rows.mean("forward_backward_ns", ranks)}
    # Any more than the shortest tail among the ranks is a wait, which overlap cannot hide.
    transfer_ns = tail_ns.min(axis=0, where=steps.of_ranks(rows.ranks), initial=tail_ns.max())
    yield Observation(ranks, figures, steps.exists * transfer_ns * limits["saving_ratio"], source=None)


RULE = Rule(check)
