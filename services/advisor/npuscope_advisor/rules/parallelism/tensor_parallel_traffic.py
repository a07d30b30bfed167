"""Tensor-parallel collectives that take much of the step."""

from collections.abc import Iterator

from npuscope_advisor.framework.needs import TRANSFER_TIMES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.communication import collectives, exposed_transfers, transfers_in


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    ops = exposed_transfers(context.run.derived(collectives))
    ops = ops.where(ops["is_tensor_parallel"] == 1)
    exposed_ns = ops.grid()
    ranks = steps.ranks_over(exposed_ns, limits["step_ratio"])
    figures = {"transfer_ns": steps.mean(exposed_ns, ranks), "op_count": ops.mean("call_count", ranks)}
    yield Observation(
        ranks, figures, exposed_ns * limits["saving_ratio"], examples=ops.examples(ranks), source=transfers_in(ops)
    )


RULE = Rule(check, needs=(TRANSFER_TIMES,))
