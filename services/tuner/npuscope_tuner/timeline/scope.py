"""The ranks and the stretch of time that a request covers."""

from collections.abc import Collection
from dataclasses import dataclass

from npuscope.errors import LimitError, NotFoundError
from npuscope.model.collectives.clocks import offsets_and_references
from npuscope.model.views import query_model
from npuscope.store.run_data import RunData
from npuscope.wording import name_ranks

MOST_RANKS = 64

# Where a step's times are unknown, its ops stand in.
_WINDOWS = """
WITH ops AS (
    SELECT rank, step, min(start_ns) AS first_ns, max(start_ns + duration_ns) AS last_ns FROM comm_ops GROUP BY ALL
), windows AS (
    SELECT rank, step, coalesce(start_ns, first_ns) AS start_ns, coalesce(end_ns, last_ns) AS end_ns
    FROM step_times LEFT JOIN ops USING (rank, step) WHERE coalesce(end_ns, last_ns) > coalesce(start_ns, first_ns)
)
FROM windows WHERE step = coalesce($step, (SELECT step FROM windows ORDER BY end_ns - start_ns DESC, step LIMIT 1))
"""


@dataclass(frozen=True)
class Window:
    """One rank's step, on its own clock."""

    rank: int
    step: int
    start_ns: int
    end_ns: int


def select_ranks(run: RunData, requested: Collection[int]) -> list[int]:
    if not run.ranks:
        raise NotFoundError(f"run {run.name} has no readable capture")
    ranks = sorted(set(requested)) or run.ranks
    if len(ranks) > MOST_RANKS:
        raise LimitError(f"{len(ranks)} ranks are too many for one timeline; choose at most {MOST_RANKS}")
    if absent := set(ranks).difference(run.ranks):
        raise NotFoundError(f"run {run.name} has no capture of {name_ranks(absent)}; it has {name_ranks(run.ranks)}")
    return ranks


def step_windows(run: RunData, step: int | None) -> dict[int, Window]:
    """By rank. Without a step, those of the one that took longest on any rank."""
    run.select_steps(step)
    return {row["rank"]: Window(**row) for row in query_model(run, _WINDOWS, {"step": step}).to_pylist()}


def share_a_clock(run: RunData, ranks: Collection[int]) -> bool:
    clocks = run.derived(offsets_and_references)
    return len({reference for _, reference in (clocks[rank] for rank in ranks)}) == 1
