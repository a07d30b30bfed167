"""Profiler options that slow the host, in a capture where the host is the limit."""

from collections.abc import Iterator

from npuscope_advisor.framework.needs import BREAKDOWN, PROFILER_OPTIONS
from npuscope_advisor.framework.rule import Context, Example, Observation, Rule
from npuscope_advisor.views.settings import Settings

_COSTLY_OPTIONS = ("with_stack", "record_shapes", "profile_memory")


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    settings = context.run.derived(Settings)
    idle = set(steps.ranks_over(steps.idle_ns, limits["idle_step_ratio"]))
    affected = {name: idle.intersection(settings.option(name).get("true", ())) for name in _COSTLY_OPTIONS}
    options = [name for name, ranks in affected.items() if ranks]
    ranks = sorted(set[int]().union(*affected.values()))
    yield Observation(
        ranks,
        {"idle_ns": steps.mean(steps.idle_ns, ranks)},
        words={"options": ", ".join(options)},
        examples=[Example(name, "True") for name in options],
        is_prominent=True,
    )


RULE = Rule(check, needs=(PROFILER_OPTIONS, BREAKDOWN), ascend_only=True)
