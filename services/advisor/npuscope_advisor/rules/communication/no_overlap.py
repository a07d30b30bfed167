"""Collectives that compute does not hide."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from npuscope_advisor.framework.needs import BREAKDOWN, TRANSFER_TIMES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.communication import collectives, exposed_transfers, transfers_in
from npuscope_advisor.views.rows import Rows

# Exchanges count as hidden once compute runs beside this share of them.
_HIDDEN_EXCHANGE_RATIO = 0.5


def check(context: Context) -> Iterator[Observation]:
    steps, ops = context.steps, exposed_transfers(context.run.derived(collectives))
    # The next kernel needs their result, so there is nothing to run beside them.
    ops = ops.where(ops["is_tensor_parallel"] == 0)
    overlapped_ns = steps.communication_ns - steps.exposed_communication_ns
    others, exchanges = (ops.where(ops["is_exchange"] == value) for value in (0, 1))
    hidden = steps.ranks_over(overlapped_ns, context.thresholds["overlap_ratio"], of=others.grid("transfer_ns"))
    found = _observe(context, others, hidden)
    figures = {
        "overlapped_ns": steps.mean(overlapped_ns, found.ranks),
        "communication_ns": steps.mean(steps.communication_ns, found.ranks),
        **found.figures,
    }
    variant = "default" if figures["overlapped_ns"] else "none"
    yield replace(found, figures=figures, variant=variant, suggestions=["gradients", "asynchronous"])

    # Gradients may well be hidden while the exchanges are not, so these are judged by their own overlap.
    own_overlap_ns = exchanges.grid("transfer_ns") - exchanges.grid()
    hidden = steps.ranks_over(own_overlap_ns, _HIDDEN_EXCHANGE_RATIO, of=exchanges.grid("transfer_ns"))
    yield replace(_observe(context, exchanges, hidden), variant="exchanges", suggestions=["interleave", "nearer"])


def _observe(context: Context, ops: Rows, hidden: list[int]) -> Observation:
    steps, limits = context.steps, context.thresholds
    # Ops on different streams can be exposed at the same time.
    exposed_ns = np.fmin(ops.grid(), steps.exposed_communication_ns)
    ranks = sorted(set(steps.ranks_over(exposed_ns, limits["step_ratio"])).difference(hidden))
    return Observation(
        ranks,
        {"transfer_ns": steps.mean(exposed_ns, ranks)},
        np.minimum(exposed_ns, steps.computing_ns) * limits["saving_ratio"],
        examples=ops.examples(ranks),
        source=transfers_in(ops),
    )


RULE = Rule(check, needs=(BREAKDOWN, TRANSFER_TIMES))
