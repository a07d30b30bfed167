"""Kernels that only change a tensor's type or layout."""

from collections.abc import Iterator

from npuscope.model.replay.sources import COMPUTE
from npuscope_advisor.framework.needs import KERNEL_TYPES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.kernels import Kernels

_SUGGESTIONS = {"TransData": "formats", "Cast": "types", "Transpose": "order"}


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    rows = context.run.derived(Kernels).where(lambda kernel: kernel.op_type in _SUGGESTIONS)
    ranks = steps.ranks_over(rows.grid(), limits["compute_ratio"], of=steps.computing_ns)
    figures = {name: rows.mean(name, ranks) for name in ("call_count", "total_ns")}
    figures["computing_ns"] = steps.mean(steps.computing_ns, ranks)
    examples = rows.examples(ranks)
    suggestions = list(dict.fromkeys(_SUGGESTIONS[example.name] for example in examples))
    yield Observation(
        ranks, figures, rows.grid() * limits["saving_ratio"], suggestions=suggestions, examples=examples, source=COMPUTE
    )


RULE = Rule(check, needs=(KERNEL_TYPES,), ascend_only=True)
