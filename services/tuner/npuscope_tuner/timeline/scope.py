"""The ranks and the stretch of time that a request covers."""

from collections.abc import Collection
from dataclasses import dataclass

from npuscope.errors import LimitError, NotFoundError
from npuscope.model.collectives.clocks import offsets_and_references
from npuscope.store.run_data import RunData
from npuscope.wording import name_ranks

MOST_RANKS = 64

# The host can run ahead of the device, so a step begins once the host has begun it and the one before has ended.
_WINDOWS = """
WITH ops AS (
    SELECT rank, step, min(start_ns) AS first_ns, max(start_ns + duration_ns) AS last_ns FROM comm_ops GROUP BY ALL
), spans AS (
    SELECT rank, step, host_start_ns, coalesce(start_ns, first_ns) AS start_ns, coalesce(end_ns, last_ns) AS end_ns
    FROM steps LEFT JOIN ops USING (rank, step)
), windows AS (
    SELECT own.rank, own.step, least(own.start_ns, greatest(own.host_start_ns, previous.end_ns)) AS start_ns, own.end_ns
    FROM spans own LEFT JOIN spans previous ON previous.rank = own.rank AND previous.step = own.step - 1
    WHERE own.end_ns > own.start_ns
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
    return {row.rank: Window(*row) for row in run.rows(_WINDOWS, {"step": step})}


def share_a_clock(run: RunData, ranks: Collection[int]) -> bool:
    clocks = run.derived(offsets_and_references)
    return len({reference for _, reference in (clocks[rank] for rank in ranks)}) == 1
