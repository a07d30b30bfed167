"""The device waiting for a step's first kernel."""

from collections.abc import Iterator

from npuscope.model.replay.sources import LEAD_INS
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import idle_gaps


def check(context: Context) -> Iterator[Observation]:
    gaps = context.run.derived(idle_gaps)
    gaps = gaps.where(gaps["is_lead_in"] == 1)
    ranks = context.steps.ranks_over(gaps.grid(), context.thresholds["step_ratio"])
    examples = [example for example in gaps.examples(ranks) if example.name]
    yield Observation(ranks, {"idle_ns": gaps.mean("total_ns", ranks)}, gaps.grid(), examples=examples, source=LEAD_INS)


RULE = Rule(check, needs=(TIMELINE,), cause_kinds=(CAUSE_KIND_HOST,))
