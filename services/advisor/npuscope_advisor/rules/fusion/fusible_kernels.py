"""Recurring runs of vector kernels that wait for the host or for memory."""

from collections.abc import Iterator

from npuscope_advisor.framework.needs import TIMELINE, VECTOR_CORES
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.rows import Rows


def check(context: Context) -> Iterator[Observation]:
    steps, limits = context.steps, context.thresholds
    runs = Rows.query(context.run, "SELECT * FROM kernel_chains")
    runs = runs.where(runs["call_count"] >= limits["repeat_count"])
    host_bound = runs["total_ns"] < limits["busy_ratio"] * (runs["total_ns"] + runs["idle_ns"])
    runs = runs.where(host_bound | (runs["transfer_bound_ns"] > limits["transfer_ratio"] * runs["total_ns"]))
    ranks = steps.ranks_over(runs.grid() + runs.grid("idle_ns"), limits["step_ratio"])
    savings_ns = (runs.grid("idle_ns") + runs.grid("transfer_bound_ns")) * limits["saving_ratio"]
    figures = {name: runs.mean(name, ranks) for name in ("call_count", "total_ns", "idle_ns")}
    yield Observation(ranks, figures, savings_ns, examples=runs.examples(ranks))


RULE = Rule(check, needs=(TIMELINE, VECTOR_CORES), ascend_only=True)
