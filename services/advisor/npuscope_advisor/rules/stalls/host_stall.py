"""Long idle gaps within a step that no data fetch or recorded collection explains."""

from collections.abc import Iterator

from npuscope.model.replay.sources import LONG_GAPS
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import idle_gaps


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    gaps = context.run.derived(idle_gaps)
    gaps = gaps.where((gaps["is_long"] == 1) & (gaps["is_lead_in"] == 0))
    severe = gaps.where(gaps["total_ns"] >= limits["severe_gap_ms"] * 1e6).ranks
    ranks = sorted({*severe, *steps.ranks_over(gaps.grid(), limits["step_ratio"])})
    if ranks:
        figures = {"idle_ns": gaps.mean("total_ns", ranks), "worst_ns": gaps.of_ranks(ranks)["total_ns"].max()}
        examples = [example for example in gaps.examples(ranks) if example.name]
        suggestions = ["move"] if examples else ["stacks", "ascend_gc"]
        yield Observation(ranks, figures, gaps.grid(), suggestions=suggestions, examples=examples, source=LONG_GAPS)


RULE = Rule(check, needs=(TIMELINE,), cause_kinds=(CAUSE_KIND_HOST,))
