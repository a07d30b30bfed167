"""Python's garbage collector holding up the host."""

from collections.abc import Iterator

from npuscope.model.replay.sources import COLLECTIONS
from npuscope.store.run_data import RunData
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_GC
from npuscope_advisor.framework.needs import HOST_TRACE, TIMELINE
from npuscope_advisor.framework.rule import Context, Need, Observation, Rule
from npuscope_advisor.views.settings import Settings
from npuscope_advisor.views.stalls import stalls, worst


def check(context: Context) -> Iterator[Observation]:
    pauses = stalls(context.run, "gc")
    pauses = pauses.where(pauses["duration_ns"] >= context.thresholds["pause_ms"] * 1e6)
    if pauses:
        ranks = pauses.ranks
        figures = {
            "worst_ns": pauses["duration_ns"].max(),
            "pause_ns": pauses.mean("duration_ns", ranks),
            "idle_ns": pauses.mean("idle_ns", ranks),
        }
        yield Observation(ranks, figures, pauses.grid("idle_ns"), examples=worst(pauses), source=COLLECTIONS)


def _ranks_that_record_gc(run: RunData) -> set[int]:
    option = run.derived(Settings).option("gc_detect_threshold")
    return set(stalls(run, "gc").ranks).union(*(ranks for value, ranks in option.items() if value != "null"))


RULE = Rule(
    check,
    needs=(HOST_TRACE, Need("gc_records", _ranks_that_record_gc), TIMELINE),
    ascend_only=True,
    cause_kinds=(CAUSE_KIND_GC,),
)
