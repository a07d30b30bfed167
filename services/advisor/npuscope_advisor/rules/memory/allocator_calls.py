"""Device memory that is allocated and freed through the driver as the job runs."""

from collections.abc import Iterator

import numpy as np

from npuscope.model.replay.sources import IDLE
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import RUNTIME_CALLS, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import host_calls

_CALLS = r"^(AscendCL@acl(rt)?|cuda)(Malloc(Physical|Align32|Cached|MemInner)?|Free(Physical)?|MapMem|UnmapMem)$"


def check(context: Context) -> Iterator[Observation]:
    calls = host_calls(context.run, _CALLS)
    inner, outer = calls.matching("Inner$"), calls.matching("Malloc(Align32|Cached)?$")
    # The inner call may be recorded alone, or within the outer one.
    host_ns, idle_ns = (
        calls.grid(column) - np.minimum(inner.grid(column), outer.grid(column)) for column in ("total_ns", "idle_ns")
    )
    ranks = context.steps.ranks_over(host_ns, context.thresholds["step_ratio"])
    figures = {"host_ns": context.steps.mean(host_ns, ranks), "idle_ns": context.steps.mean(idle_ns, ranks)}
    yield Observation(ranks, figures, idle_ns, examples=calls.examples(ranks), source=IDLE)


RULE = Rule(check, needs=(RUNTIME_CALLS, TIMELINE), cause_kinds=(CAUSE_KIND_HOST,))
