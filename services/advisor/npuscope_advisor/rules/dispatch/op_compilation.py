"""Ops that are compiled as the job runs, or launched through the compiler's slower path."""

from collections.abc import Iterator

from npuscope.model.replay.sources import IDLE
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import RUNTIME_CALLS, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import host_calls


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    calls = host_calls(context.run, "^AscendCL@(opCompile|aclopCompileAndExecute(V2)?)$")
    compiles, launches = calls.matching("@opCompile"), calls.matching("@aclop")
    compiling = steps.ranks_over(compiles.grid(), limits["step_ratio"])
    slow = sorted(set(steps.ranks_over(launches.grid(), limits["step_ratio"])).difference(compiling))
    cases = (("compiling", compiles, compiling, 1.0), ("slow_path", launches, slow, limits["saving_ratio"]))
    for variant, rows, ranks, share in cases:
        figures = {name: rows.mean(name, ranks) for name in ("call_count", "total_ns", "idle_ns")}
        yield Observation(
            ranks, figures, rows.grid("idle_ns") * share, variant, examples=rows.examples(ranks), source=IDLE
        )


RULE = Rule(check, needs=(RUNTIME_CALLS, TIMELINE), ascend_only=True, cause_kinds=(CAUSE_KIND_HOST,))
