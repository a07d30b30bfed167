"""The checks of each parallel mode, and what to change when one fails. All limits but the stages' are msprof's."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import mean

from npuscope.model.stages import HEAVY_STAGE_EXCESS, heaviest_excess, measure_stages
from npuscope.store.run_data import RunData
from npuscope.v1 import parallelism_pb2 as api


@dataclass(frozen=True)
class RankSums:
    """One rank's times over the steps."""

    computing_ns: int
    communication_ns: int
    exposed_communication_ns: int
    bubble_ns: int
    interval_ns: int
    op_count: int
    step_count: int

    @property
    def busy_ns(self) -> int:
        return self.computing_ns + self.exposed_communication_ns


@dataclass(frozen=True)
class Check:
    name: str
    description: str
    limit: float
    measure: Callable[[RunData, Mapping[int, RankSums]], float | None]
    advice: str
    # MindSpore's options for following that advice.
    mindspore_options: str
    # Whether it would mislead on a capture that is one unmarked stretch of many steps.
    needs_steps: bool = False


def _mean_share(
    part: Callable[[RankSums], int], whole: Callable[[RankSums], int]
) -> Callable[[RunData, Mapping[int, RankSums]], float | None]:
    def measure(_: RunData, ranks: Mapping[int, RankSums]) -> float | None:
        shares = [part(rank) / whole(rank) for rank in ranks.values() if whole(rank)]
        return mean(shares) if shares else None

    return measure


def _single_op_share(_: RunData, ranks: Mapping[int, RankSums]) -> float | None:
    communicating = [rank for rank in ranks.values() if rank.op_count]
    return mean(rank.op_count <= rank.step_count for rank in communicating) if communicating else None


_FUSION = "all_reduce_fusion_config"
_STAGES = "pipeline_stages and micro_size"
UNSPLIT_GRADIENTS = Check(
    "unsplit-gradients",
    "Share of ranks that reduce all gradients in one op per step",
    0.5,
    _single_op_share,
    "Split the gradients into several buckets, so that the first are reduced during the backward pass",
    _FUSION,
    needs_steps=True,
)
_EXPOSED_GRADIENTS = Check(
    "exposed-communication",
    "Share of communication that no compute hides",
    0.4,
    _mean_share(lambda rank: rank.exposed_communication_ns, lambda rank: rank.communication_ns),
    "Choose the gradient buckets so that they start earlier and the last one is small",
    _FUSION,
)
_INTERVALS = Check(
    "communication-intervals",
    "Share of the time from the first op to the last without communication",
    0.3,
    _mean_share(lambda rank: rank.interval_ns, lambda rank: rank.interval_ns + rank.communication_ns),
    "Even out the gradient buckets, so that the links do not rest between them",
    _FUSION,
    needs_steps=True,
)
EXPOSED_COLLECTIVES = Check(
    "exposed-collectives",
    "Share of compute and exposed communication that is collectives",
    0.1,
    _mean_share(lambda rank: rank.exposed_communication_ns - rank.bubble_ns, lambda rank: rank.busy_ns),
    "Shard operators so that less data moves between them, or overlap the collectives with compute",
    "enable_alltoall",
)
_BUBBLE = Check(
    "pipeline-bubble",
    "Share of compute and exposed communication that is sends and receives",
    0.1,
    _mean_share(lambda rank: rank.bubble_ns, lambda rank: rank.busy_ns),
    "Use more micro-batches, so that the stages wait less for each other",
    _STAGES,
)
_STAGE_BALANCE = Check(
    "stage-balance",
    "How much longer the heaviest stage computes than the median stage, as a share of that",
    HEAVY_STAGE_EXCESS,
    lambda run, ranks: heaviest_excess(measure_stages(run, ranks)),
    "Move layers from the longest stage to the shortest",
    _STAGES,
)

CHECKS = {
    api.PARALLEL_MODE_DATA: (UNSPLIT_GRADIENTS, _EXPOSED_GRADIENTS, _INTERVALS),
    api.PARALLEL_MODE_MODEL: (EXPOSED_COLLECTIVES,),
    api.PARALLEL_MODE_PIPELINE: (EXPOSED_COLLECTIVES, _BUBBLE, _STAGE_BALANCE),
}
