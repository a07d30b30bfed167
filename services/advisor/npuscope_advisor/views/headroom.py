"""The finding that the rules on kernel efficiency share."""

from collections.abc import Mapping, Sequence

from npuscope.model.replay.sources import COMPUTE
from npuscope_advisor.framework.rule import Context, Observation
from npuscope_advisor.views.kernels import Kernel, Kernels


def observe_headroom(
    context: Context,
    headroom: Mapping[Kernel, float],
    variant: str = "default",
    suggestions: Sequence[str] | None = None,
) -> Observation:
    """`headroom` is the share of each kernel's time that a perfect kernel would not need.

    The rule must have the thresholds `saving_ratio` and `compute_ratio`.
    """
    steps, limits = context.steps, context.thresholds
    rows = context.run.derived(Kernels).saving({k: share * limits["saving_ratio"] for k, share in headroom.items()})
    ranks = steps.ranks_over(rows.grid(), limits["compute_ratio"], of=steps.computing_ns)
    return Observation(
        ranks,
        {"kernel_ns": rows.mean("total_ns", ranks), "call_count": rows.mean("call_count", ranks)},
        rows.grid("saving_ns"),
        variant,
        suggestions,
        examples=rows.examples(ranks),
        source=COMPUTE,
    )
