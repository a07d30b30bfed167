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
    # phrases.toml has its description under this key, and its advice under `<name>-advice`.
    name: str
    limit: float
    measure: Callable[[RunData, Mapping[int, RankSums]], float | None]
    # MindSpore's options for following its advice.
    mindspore_options: tuple[str, ...]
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


_FUSION = ("all_reduce_fusion_config",)
_STAGES = ("pipeline_stages", "micro_size")
UNSPLIT_GRADIENTS = Check("unsplit-gradients", 0.5, _single_op_share, _FUSION, needs_steps=True)
_EXPOSED_GRADIENTS = Check(
    "exposed-communication",
    0.4,
    _mean_share(lambda rank: rank.exposed_communication_ns, lambda rank: rank.communication_ns),
    _FUSION,
)
_INTERVALS = Check(
    "communication-intervals",
    0.3,
    _mean_share(lambda rank: rank.interval_ns, lambda rank: rank.interval_ns + rank.communication_ns),
    _FUSION,
    needs_steps=True,
)
EXPOSED_COLLECTIVES = Check(
    "exposed-collectives",
    0.1,
    _mean_share(lambda rank: rank.exposed_communication_ns - rank.bubble_ns, lambda rank: rank.busy_ns),
    ("enable_alltoall",),
)
_BUBBLE = Check("pipeline-bubble", 0.1, _mean_share(lambda rank: rank.bubble_ns, lambda rank: rank.busy_ns), _STAGES)
_STAGE_BALANCE = Check(
    "stage-balance", HEAVY_STAGE_EXCESS, lambda run, ranks: heaviest_excess(measure_stages(run, ranks)), _STAGES
)

CHECKS = {
    api.PARALLEL_MODE_DATA: (UNSPLIT_GRADIENTS, _EXPOSED_GRADIENTS, _INTERVALS),
    api.PARALLEL_MODE_MODEL: (EXPOSED_COLLECTIVES,),
    api.PARALLEL_MODE_PIPELINE: (EXPOSED_COLLECTIVES, _BUBBLE, _STAGE_BALANCE),
}
