"""Which pipeline stage each rank is in, and how long each stage computes."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from statistics import median_low

import numpy as np

from npuscope.model.job import job_of
from npuscope.model.steps.grids import Steps
from npuscope.model.topology.layout import rank_places
from npuscope.store.run_data import RunData

# A stage is heavy if it computes this much longer than the median stage. Less is the spread of samples and devices.
HEAVY_STAGE_EXCESS = 0.045

# In graph mode, the ranks of one stage have the same number of ops and start with the same transfer.
_PROGRAMS = """
WITH each_step AS (
    SELECT rank, count(*) AS op_count, arg_min(op_type, start_ns) FILTER (is_p2p) AS first_transfer
    FROM comm_ops GROUP BY rank, step HAVING bool_or(is_p2p)
), programs AS (
    SELECT rank, (max(op_count), mode(first_transfer)) AS program FROM each_step GROUP BY rank
)
SELECT rank, min(rank) OVER (PARTITION BY program) AS first_rank FROM programs
"""


@dataclass(frozen=True)
class Stage:
    ranks: list[int]
    # Per step. A slow device lengthens only its own time, so this is the lower median of the ranks.
    computing_ns: float


def rank_stages(run: RunData) -> dict[int, int]:
    """By the job's own numbering, else by who exchanges data with whom, else by the ops that each rank runs.

    Only the first gives the stages in their order. A rank is absent if nothing tells its stage.
    """
    stated = {rank: place.pp for rank, place in rank_places(run).items() if place.pp is not None}
    if len(stated) == len(run.ranks):
        return stated
    if job := job_of(run):
        return dict(zip(job.members.ranks.tolist(), job.peers.stage.tolist(), strict=True))
    first_ranks = dict(run.rows(_PROGRAMS))
    numbers = np.unique(list(first_ranks.values()), return_inverse=True)[1]
    return stated or dict(zip(first_ranks, numbers.tolist(), strict=True))


def measure_stages(run: RunData, ranks: Collection[int]) -> list[Stage]:
    """The stages of those of these ranks whose compute time is known, the lightest first."""
    steps, stage_of = run.derived(Steps), run.derived(rank_stages)
    computing_ns = dict(zip(run.ranks, steps.rank_means(steps.computing_ns).ravel().tolist(), strict=True))
    members = defaultdict(list)
    for rank in sorted(stage_of.keys() & set(ranks) & set(steps.ranks_where(steps.computing_ns > 0))):
        members[stage_of[rank]].append(rank)
    stages = (Stage(own, median_low(computing_ns[rank] for rank in own)) for own in members.values())
    return sorted(stages, key=lambda stage: stage.computing_ns)


def heaviest_excess(stages: list[Stage]) -> float | None:
    """How much longer the heaviest stage computes than the median one, as a share of that."""
    if len(stages) < 2:
        return None
    return stages[-1].computing_ns / median_low(stage.computing_ns for stage in stages) - 1
