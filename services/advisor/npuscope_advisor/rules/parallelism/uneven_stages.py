"""Pipeline stages that compute unequally long, as graph mode's step trace shows them."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from npuscope.model.topology.layout import rank_places
from npuscope.store.run_data import RunData
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.iterations import iterations

# The ranks of one stage run the same graph, so they have the same number of ops and start with the same transfer.
_PROGRAMS = """
WITH each_step AS (
    SELECT rank, count(*) AS op_count, arg_min(op_type, start_ns) FILTER (is_p2p) AS first_transfer
    FROM comm_ops GROUP BY rank, step HAVING bool_or(is_p2p)
)
SELECT rank, max(op_count) AS op_count, mode(first_transfer) AS first_transfer FROM each_step GROUP BY rank
"""


def check(context: Context) -> Iterator[Observation]:
    if not (rows := context.run.derived(iterations)):
        return
    stages = [ranks for ranks in _stages(context.run) if rows.of_ranks(ranks)]
    if len(stages) < 2:
        return
    compute_ns = np.array([np.median(rows.of_ranks(ranks)["compute_ns"]) for ranks in stages])
    excess_ns = float(compute_ns.max() - compute_ns.mean())
    if excess_ns > context.thresholds["excess_ratio"] * compute_ns.mean():
        figures = {"longest_ns": float(compute_ns.max()), "shortest_ns": float(compute_ns.min())}
        yield Observation(stages[compute_ns.argmax()], figures, np.full(context.steps.shape, excess_ns))


def _stages(run: RunData) -> list[list[int]]:
    places, stages = rank_places(run), defaultdict(list)
    for row in run.rows(_PROGRAMS):
        stated = places[row.rank].pp
        stages[(row.op_count, row.first_transfer) if stated is None else stated].append(row.rank)
    return list(stages.values())


RULE = Rule(check)
