"""How far each rank, link and stage departs from health. Faults are planted here."""

import numpy as np

from npuscope_simulator.job import Fault, FaultKind, Framework, Job
from npuscope_simulator.model import expert_kernels, kernels
from npuscope_simulator.model.arrays import Flags, Floats, Integers, Stream, generator, jitter
from npuscope_simulator.model.kernels import HEAD_SIZE, Kernel, Sizes
from npuscope_simulator.model.program import Action

# What a strength of 1 means. Each is near what doubles a step, which gives calibration a good first guess.
LINK_SLOWDOWN = 8.0
CPU_SLOWDOWN = 8.0
HEAD_SHARE_PER_LAYER = 12.0
KERNELS_PER_LAYER = 24
MAX_SEQUENCE_DEVIATION = 0.95

ROUTING_NOISE = 0.02  # relative standard deviation of the tokens that a rank's experts get in a step
MAX_HOT_SHARE = 0.9  # of an expert-parallel group's tokens

PAUSES = {FaultKind.DATALOADER: Action.FETCH, FaultKind.GC: Action.COLLECT_GARBAGE, FaultKind.HOST: Action.STALL}


class Conditions:
    def __init__(self, job: Job) -> None:
        self.job = job
        per_step_and_rank = (job.simulated_steps, job.world_size)
        devices = generator(job.seed, Stream.DEVICES).uniform(-1, 1, job.world_size)
        self.kernel_slowdown: Floats = np.ones(per_step_and_rank) + job.device_spread * devices
        self.cpu_slowdown: Floats = np.ones(job.world_size)
        self.extra_host_ns: dict[Action, Floats] = {action: np.zeros(per_step_and_rank) for action in Action}
        self.link_slowdown: dict[tuple[int, ...], float] = {}
        self.port_slowdown: Floats = np.ones(job.world_size)  # of each rank's links to other hosts
        self.tokens = _healthy_tokens(job)  # [step, replica]
        self.widening = [0.0] * job.pp
        self.head_share = [0.0] * job.pp
        routing_noise = ROUTING_NOISE if job.noise else 0
        self._popularity = jitter(generator(job.seed, Stream.ROUTING), routing_noise, per_step_and_rank)

    def rank_tokens(self) -> Integers:
        """[step, rank]: the tokens of the rank's replica."""
        return np.tile(self.tokens.repeat(self.job.tp, axis=1), self.job.pp)

    def expert_load(self) -> Floats:
        """[step, rank]: the tokens that the rank's experts get, over the mean of its expert-parallel group."""
        return self._popularity / self._mean_of_expert_group(self._popularity)

    def loads(self) -> Integers:
        """[step, rank, 2]: the tokens and the expert rows, which choose a rank's `catalog` in a step."""
        return np.stack([self.rank_tokens(), self._expert_rows()], axis=-1)

    def _expert_rows(self) -> Integers:
        """[step, rank]: the tokens that the rank's experts get; 0 in a dense model."""
        if self.job.ep == 1:
            return np.zeros(self._popularity.shape, np.int64)
        sent = self.rank_tokens() * expert_kernels.TOP_K / self.job.tp
        rows: Floats = np.ceil(self._mean_of_expert_group(sent) * self.expert_load())
        return rows.astype(np.int64)

    def _mean_of_expert_group(self, values: Floats) -> Floats:
        means: Floats = values.reshape(len(values), -1, self.job.ep).mean(axis=2)
        return means.repeat(self.job.ep, axis=1)

    def catalog(self, stage: int, tokens: int, expert_rows: int) -> dict[str, Kernel]:
        job = self.job
        context = job.sequence_length if job.framework is Framework.VLLM else 0
        sizes = Sizes(
            tokens, job.hidden_size, job.tp, self.widening[stage], self.head_share[stage], context, job.fused_matmuls
        )
        if not expert_rows:
            return kernels.catalog(sizes)
        capacity = _usual_tokens(job) * job.ep * expert_kernels.TOP_K // job.tp
        buffer_rows = capacity if job.fused_dispatch else expert_rows
        return kernels.catalog(sizes) | expert_kernels.catalog(sizes, expert_rows, buffer_rows)

    def plant(self, fault: Fault, strength: float, healthy_step_ns: int) -> None:
        ranks = self.job.culprits(fault)
        match fault.kind:
            case FaultKind.SLOW_COMPUTE | FaultKind.UNPROFILED_RANK:
                self.kernel_slowdown += strength * self._strikes(fault)
            case FaultKind.SLOW_CPU:
                self.cpu_slowdown[list(ranks)] += strength * CPU_SLOWDOWN
            case FaultKind.SLOW_NETWORK:
                self.port_slowdown[list(ranks)] += strength * LINK_SLOWDOWN
            case FaultKind.HOT_EXPERT:
                share = min((1 + strength) / self.job.ep, MAX_HOT_SHARE)
                self._popularity[:, list(ranks)] *= (self.job.ep - 1) * share / (1 - share)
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
        self.extra_host_ns[action] += delay_ns * self._strikes(fault)

    def _strikes(self, fault: Fault) -> Flags:
        """[step, rank]: where the fault acts."""
        job = self.job
        is_due = (np.arange(job.simulated_steps) - (job.steps - 1)) % fault.period == 0
        return np.outer(is_due, np.isin(np.arange(job.world_size), job.culprits(fault)))

    def _vary_sequences(self, heavy_replicas: list[int], strength: float) -> None:
        """Deal a step's tokens unevenly. Their sum stays, so the cost is that of the imbalance alone."""
        random = generator(self.job.seed, Stream.SEQUENCES)
        turns = random.permutation(heavy_replicas)
        for step in range(self.job.simulated_steps):
            deviations = random.permutation(np.linspace(-1, 1, self.job.dp)) * random.uniform(0.8, 1)
            deviations = np.roll(deviations, turns[step % len(turns)] - deviations.argmax())
            blocks = self.job.sequence_length / HEAD_SIZE * deviations * min(strength, MAX_SEQUENCE_DEVIATION)
            self.tokens[step] = np.maximum(self.tokens[step] + blocks.round().astype(np.int64) * HEAD_SIZE, 1)


def _usual_tokens(job: Job) -> int:
    return job.requests if job.framework is Framework.VLLM else job.sequence_length


def _healthy_tokens(job: Job) -> Integers:
    factors = jitter(generator(job.seed, Stream.TOKENS), job.token_spread, (job.simulated_steps, job.dp))
    return np.maximum(np.round(_usual_tokens(job) * factors), 1).astype(np.int64)
