"""Steps that mostly go to something other than compute."""

from collections.abc import Iterator

from npuscope_advisor.framework.needs import BREAKDOWN
from npuscope_advisor.framework.rule import Context, Observation, Rule


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    means = {
        "step_ns": steps.length_ns,
        "computing_ns": steps.computing_ns,
        "communication_ns": steps.exposed_communication_ns,
        "idle_ns": steps.idle_ns,
    }
    ranks = sorted(set(context.ranks).difference(steps.ranks_over(steps.computing_ns, limits["compute_ratio"])))
    figures = {name: steps.mean(values, ranks) for name, values in means.items()}
    variant = "communication" if figures["communication_ns"] > figures["idle_ns"] else "idle"
    if figures["step_ns"]:
        yield Observation(ranks, figures, variant=variant, suggestions=[variant], is_prominent=True)


RULE = Rule(check, needs=(BREAKDOWN,))
