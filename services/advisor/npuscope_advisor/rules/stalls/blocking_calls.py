"""Calls in which the host waits for the device."""

from collections.abc import Iterator

from npuscope.model.replay.sources import IDLE
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import HOST_TRACE, RUNTIME_CALLS, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import syncs


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    calls = context.run.derived(syncs)
    is_symptom = calls["communication_ns"] >= limits["symptom_ratio"] * calls["total_ns"]
    symptoms, causes = calls.where(is_symptom), calls.where(~is_symptom)
    ranks = steps.ranks_over(symptoms.grid(), limits["blocked_step_ratio"])
    if examples := symptoms.examples(ranks):
        worst = [examples[0].rank or 0]
        yield Observation(
            ranks,
            {
                "blocked_ns": symptoms.mean("total_ns", worst),
                "communication_ns": symptoms.mean("communication_ns", worst),
            },
            variant="symptom",
            suggestions=["look_elsewhere"],
            words={"call": examples[0].name},
            examples=examples,
            is_symptom=True,
            is_prominent=True,
        )
    ranks = steps.ranks_over(causes.grid("idle_ns"), limits["idle_step_ratio"])
    if examples := causes.examples(ranks):
        figures = {"call_count": causes.mean("call_count", ranks), "idle_ns": causes.mean("idle_ns", ranks)}
        words = {"call": examples[0].name}
        yield Observation(
            ranks, figures, causes.grid("idle_ns"), "default", ["defer", "copy"], words, examples, source=IDLE
        )


# Without the runtime's calls, only a slow .item() shows a wait.
RULE = Rule(check, needs=(HOST_TRACE, TIMELINE), partly_needs=(RUNTIME_CALLS,), cause_kinds=(CAUSE_KIND_HOST,))
