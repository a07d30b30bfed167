"""SyncBatchNorm layers, each of which communicates and blocks the host."""

from collections.abc import Iterator

from npuscope.model.replay.sources import IDLE
from npuscope_advisor.framework.needs import HOST_TRACE, TIMELINE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.host import host_calls


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    calls = host_calls(context.run, "(?i)^SyncBatchNorm(Backward)?$")
    ranks = steps.ranks_where(calls.grid("call_count") >= limits["call_count"])
    figures = {name: calls.mean(name, ranks) for name in ("call_count", "total_ns", "idle_ns")}
    yield Observation(ranks, figures, calls.grid("idle_ns"), examples=calls.examples(ranks), source=IDLE)


RULE = Rule(check, needs=(HOST_TRACE, TIMELINE))
