"""A host that waits for the device after most launches."""

from collections.abc import Iterator

from npuscope.model.replay.sources import IDLE
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import RUNTIME_CALLS, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import short_gaps, syncs
from npuscope_advisor.views.kernels import Kernels


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    calls, launches = context.run.derived(syncs), context.run.derived(Kernels).where(lambda _: True)
    counts = calls.grid("call_count")
    frequent = steps.ranks_where(steps.rank_means(counts) >= limits["sync_count"])
    ranks = sorted(set(frequent) & set(steps.ranks_over(counts, limits["launch_ratio"], launches.grid("call_count"))))
    idle_ns = context.run.derived(short_gaps).grid()
    figures = {
        "sync_count": steps.mean(counts, ranks),
        "kernel_count": launches.mean("call_count", ranks),
        "idle_ns": steps.mean(idle_ns, ranks),
    }
    yield Observation(ranks, figures, idle_ns, examples=calls.examples(ranks), source=IDLE)


RULE = Rule(check, needs=(RUNTIME_CALLS, TIMELINE), cause_kinds=(CAUSE_KIND_HOST,))
