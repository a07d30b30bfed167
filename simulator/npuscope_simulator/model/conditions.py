"""How far each rank, link and stage departs from health. Faults are planted here."""

import numpy as np

from npuscope_simulator.job import Fault, FaultKind, Job
from npuscope_simulator.model.arrays import Floats, Integers, Stream, generator
from npuscope_simulator.model.kernels import HEAD_SIZE, Sizes
from npuscope_simulator.model.program import Action

# What a strength of 1 means. Each is near what doubles a step, which gives calibration a good first guess.
LINK_SLOWDOWN = 8.0
HEAD_SHARE_PER_LAYER = 12.0
KERNELS_PER_LAYER = 24
MAX_SEQUENCE_DEVIATION = 0.95

PAUSES = {FaultKind.DATALOADER: Action.FETCH, FaultKind.GC: Action.COLLECT_GARBAGE, FaultKind.HOST: Action.STALL}


class Conditions:
    def __init__(self, job: Job) -> None:
        self.job = job
        per_step_and_rank = (job.steps, job.world_size)
        self.kernel_slowdown: Floats = np.ones(job.world_size)
        self.extra_host_ns: dict[Action, Floats] = {action: np.zeros(per_step_and_rank) for action in Action}
        self.link_slowdown: dict[tuple[int, ...], float] = {}
        self.tokens: Integers = np.full((job.steps, job.dp), job.sequence_length)
        self.widening = [0.0] * job.pp
        self.head_share = [0.0] * job.pp

    def sizes(self, stage: int, tokens: int) -> Sizes:
        return Sizes(tokens, self.job.hidden_size, self.job.tp, self.widening[stage], self.head_share[stage])

    def plant(self, fault: Fault, strength: float, healthy_step_ns: int) -> None:
        ranks = self.job.culprits(fault)
        match fault.kind:
            case FaultKind.SLOW_COMPUTE | FaultKind.UNPROFILED_RANK:
                self.kernel_slowdown[list(ranks)] += strength
            case FaultKind.DATALOADER | FaultKind.GC | FaultKind.HOST:
                self._delay_host(fault, strength * healthy_step_ns * fault.period)
            case FaultKind.SLOW_LINK:
                self.link_slowdown[ranks] = self.link_slowdown.get(ranks, 1.0) + strength * LINK_SLOWDOWN
            case FaultKind.STAGE_IMBALANCE:
                for stage in {self.job.stage_of(rank) for rank in ranks}:
                    if fault.spread:
                        self.widening[stage] += strength
                    else:
                        self.head_share[stage] += strength * HEAD_SHARE_PER_LAYER * self.job.layers
            case FaultKind.WORKLOAD_IMBALANCE:
                self._vary_sequences(sorted({self.job.replica_of(rank) for rank in ranks}), strength)

    def _delay_host(self, fault: Fault, delay_ns: float) -> None:
        action = PAUSES[fault.kind]
        if fault.kind is FaultKind.HOST and fault.spread:
            action = Action.KERNEL
            delay_ns /= KERNELS_PER_LAYER * self.job.layers * self.job.micro_batches
        self.extra_host_ns[action][:: -fault.period, list(self.job.culprits(fault))] += delay_ns

    def _vary_sequences(self, heavy_replicas: list[int], strength: float) -> None:
        """Deal a step's tokens unevenly. Their sum stays, so the cost is that of the imbalance alone."""
        random = generator(self.job.seed, Stream.SEQUENCES)
        turns = random.permutation(heavy_replicas)
        for step in range(self.job.steps):
            deviations = random.permutation(np.linspace(-1, 1, self.job.dp)) * random.uniform(0.8, 1)
            deviations = np.roll(deviations, turns[step % len(turns)] - deviations.argmax())
            blocks = self.job.sequence_length / HEAD_SIZE * deviations * min(strength, MAX_SEQUENCE_DEVIATION)
            self.tokens[step] = np.maximum(self.tokens[step] + blocks.round().astype(np.int64) * HEAD_SIZE, 1)
