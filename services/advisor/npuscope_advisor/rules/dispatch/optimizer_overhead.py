"""An optimizer whose step takes long on the host."""

from collections.abc import Iterator

from npuscope.model.replay.sources import IDLE
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import HOST_TRACE, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import outermost_calls


def check(context: Context) -> Iterator[Observation]:
    calls = outermost_calls(context.run, r"^Optimizer\.step#")
    ranks = context.steps.ranks_over(calls.grid(), context.thresholds["step_ratio"])
    if examples := calls.examples(ranks):
        figures = {"host_ns": calls.mean("total_ns", ranks), "idle_ns": calls.mean("idle_ns", ranks)}
        savings_ns = calls.grid("idle_ns") * context.thresholds["saving_ratio"]
        suggestions = ["groups"] if "Fused" in examples[0].name else None
        yield Observation(
            ranks, figures, savings_ns, "default", suggestions, {"call": examples[0].name}, examples, source=IDLE
        )


RULE = Rule(check, needs=(HOST_TRACE, TIMELINE), cause_kinds=(CAUSE_KIND_HOST,))
