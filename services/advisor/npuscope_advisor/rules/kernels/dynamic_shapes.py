"""Shapes that change from step to step, where preparing for them leaves the device idle."""

from collections.abc import Iterator

import numpy as np

from npuscope.model.replay.sources import IDLE
from npuscope_advisor.framework.needs import KERNEL_SHAPES, RUNTIME_CALLS, steps_need
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import host_calls
from npuscope_advisor.views.kernels import Kernels

# They can nest, so only the costliest counts.
_PREPARATIONS = ("GetWorkspaceSize$", "_Tiling$", "@opCompile$")


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    rows = context.run.derived(Kernels).where(lambda _: True)
    _, pairs, step_counts = np.unique(
        rows["kernel"] * (rows["rank"].max() + 1) + rows["rank"], return_inverse=True, return_counts=True
    )
    fleeting, all_calls = rows.where(step_counts[pairs] == 1), rows.grid("call_count")
    changing = steps.ranks_over(fleeting.grid("call_count"), limits["changing_ratio"], of=all_calls)
    if not changing:
        return
    calls = host_calls(context.run, "|".join(_PREPARATIONS))
    idle_ns = np.maximum.reduce([calls.matching(pattern).grid("idle_ns") for pattern in _PREPARATIONS])
    if ranks := sorted(set(changing).intersection(steps.ranks_over(idle_ns, limits["step_ratio"]))):
        share = fleeting.mean("call_count", ranks) / steps.mean(all_calls, ranks)
        figures = {"changing_ratio": share, "idle_ns": steps.mean(idle_ns, ranks)}
        yield Observation(ranks, figures, idle_ns * share, examples=fleeting.examples(ranks), source=IDLE)


RULE = Rule(check, needs=(KERNEL_SHAPES, steps_need(2), RUNTIME_CALLS), ascend_only=True)
