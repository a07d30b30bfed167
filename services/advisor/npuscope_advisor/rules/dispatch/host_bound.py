"""A device that idles between kernels because the host launches them too slowly."""

from collections.abc import Iterator

from npuscope.model.replay.sources import IDLE
from npuscope.model.topology.hosts import runs_on_cpus
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_HOST
from npuscope_advisor.framework.needs import TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import launch_gaps
from npuscope_advisor.views.settings import Settings

_CACHES = {"ACLNN_CACHE_LIMIT": "ascend_aclnn_cache", "HOST_CACHE_CAPACITY": "ascend_shape_cache"}


def check(context: Context) -> Iterator[Observation]:
    gaps = context.run.derived(launch_gaps)
    ranks = context.steps.ranks_over(gaps.grid(), context.thresholds["step_ratio"])
    if runs_on_cpus(context.run):  # The gaps between its ops are Python's own time, and nothing is launched.
        return
    caches = [key for name, key in _CACHES.items() if context.run.derived(Settings).is_unset(name, ranks)]
    # Hosts differ widely, and the slowest sets the pace.
    figures = {"idle_ns": context.steps.worst(gaps.grid(), ranks), "gap_count": gaps.mean("call_count", ranks)}
    yield Observation(
        ranks, figures, gaps.grid(), suggestions=["larger", "cores", "ascend_queue", *caches], source=IDLE
    )


RULE = Rule(check, needs=(TIMELINE,), cause_kinds=(CAUSE_KIND_HOST,))
