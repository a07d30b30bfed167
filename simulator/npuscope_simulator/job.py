"""What to simulate: the job's shape, how it was profiled, and its faults."""

from dataclasses import dataclass
from enum import StrEnum

from npuscope.errors import InvalidInputError, LimitError

DEVICES_PER_HOST = 8
MAX_RANKS = 4096
MAX_LAYER_PASSES_PER_RANK = 2_000
MAX_LAYER_PASSES = 200_000
MAX_COST = 10.0
MAX_NOISE = 0.3
MAX_CLOCK_OFFSET_NS = 86_400 * 10**9
MAX_CLOCK_DRIFT_PPM = 100
MAX_EP = 32


class Framework(StrEnum):
    MEGATRON = "megatron"
    FSDP = "fsdp"
    VLLM = "vllm"


class FaultKind(StrEnum):
    SLOW_COMPUTE = "slow-compute"
    DATALOADER = "dataloader"
    GC = "gc"
    HOST = "host"
    SLOW_LINK = "slow-link"
    STAGE_IMBALANCE = "stage-imbalance"
    WORKLOAD_IMBALANCE = "workload-imbalance"
    UNPROFILED_RANK = "unprofiled-rank"
    HOT_EXPERT = "hot-expert"
    SLOW_CPU = "slow-cpu"
    SLOW_NETWORK = "slow-network"


class PipelineStyle(StrEnum):
    BATCHED = "batched"
    SEND_RECEIVE = "send-receive"


class GradientSync(StrEnum):
    OVERLAPPED = "overlapped"
    BLOCKING = "blocking"


@dataclass(frozen=True)
class Fault:
    kind: FaultKind
    # SLOW_LINK: both ends. STAGE_IMBALANCE: any rank of the stage. WORKLOAD_IMBALANCE: a rank of each replica that
    # takes a turn at the longest sequences, or none for all replicas. SLOW_NETWORK: any rank of the host.
    # HOT_EXPERT: a rank that holds the expert.
    ranks: tuple[int, ...] = ()
    # The fraction of the healthy step that this fault adds when it is the only one.
    cost: float = 0.2
    # A slow device, DATALOADER, GC and HOST strike in the last step and in every `period`-th step before it.
    period: int = 1
    # HOST slows every launch instead of stalling once; STAGE_IMBALANCE widens kernels instead of adding some.
    spread: bool = False
    # Replaces `cost`. At 0.3, SLOW_COMPUTE makes kernels 30% longer, and HOT_EXPERT gives a rank 30% more tokens.
    strength: float | None = None


@dataclass(frozen=True)
class Job:
    dp: int = 4
    tp: int = 2
    pp: int = 2
    steps: int = 3
    micro_batches: int = 4
    layers: int = 2  # on each stage
    seed: int = 0
    noise: float = 0.03  # relative standard deviation of a kernel's duration
    link_noise: float = 0.02
    hidden_size: int = 8192
    sequence_length: int = 8192
    pipeline_style: PipelineStyle = PipelineStyle.BATCHED
    gradient_sync: GradientSync = GradientSync.OVERLAPPED
    sharded_optimizer: bool = False  # reduce-scatter and all-gather instead of all-reduce
    host_clock_offset_ns: int = 50_000_000  # a host's clock is off by up to this much, either way
    device_clock_offset_ns: int = 40_000
    level: int = 1
    step_markers: bool = True
    first_step: int = 10
    counters_per_kernel: int = 1  # hardware counter samples, which only add bulk to a trace
    faults: tuple[Fault, ...] = ()
    uncaptured: tuple[int, ...] = ()

    framework: Framework = Framework.MEGATRON
    ep: int = 1  # above 1, feed-forward blocks are experts, spread over this many neighbouring ranks
    fused_dispatch: bool = False  # kernels carry tokens to the experts and back, instead of alltoallv
    fused_matmuls: bool = False  # matmul kernels do the tensor-parallel collectives
    graph: bool = False  # vLLM replays the model as a graph
    requests: int = 32  # that a vLLM replica decodes at once, each with `sequence_length` tokens of context
    runs_ahead: bool = False  # the host reads no result at a step's end, so only a full queue holds it back

    device_spread: float = 0.0  # a healthy device is up to this much faster or slower than the nominal one
    token_spread: float = 0.0  # relative standard deviation of a replica's tokens in a step
    outlier_share: float = 0.0  # of kernels, launches and transfers, which take far longer than usual
    clock_drift_ppm: float = 0.0  # a host's clock gains or loses up to this much
    uneven_ends: bool = False  # a rank leaves a collective when its own links are done, not with the slowest member
    late_starts: tuple[int, ...] = ()  # ranks whose capture starts and stops a step later
    late_stops: tuple[int, ...] = ()  # ranks whose capture runs twice as long

    def __post_init__(self) -> None:
        self._check_settings()
        self._check_framework()
        for name in ("uncaptured", "late_starts", "late_stops"):
            self._check_ranks(getattr(self, name), name)
        for fault in self.faults:
            self._check_fault(fault)
        if not self.captured_ranks:
            raise InvalidInputError("every rank is left uncaptured; keep at least one")

    @property
    def world_size(self) -> int:
        return self.stage_size * self.pp

    @property
    def stage_size(self) -> int:
        return self.dp * self.tp

    @property
    def captured_ranks(self) -> tuple[int, ...]:
        unprofiled = [fault.ranks for fault in self.faults if fault.kind is FaultKind.UNPROFILED_RANK]
        left_out = set(self.uncaptured).union(*unprofiled)
        return tuple(rank for rank in range(self.world_size) if rank not in left_out)

    @property
    def simulated_steps(self) -> int:
        """Enough for the capture that stops last."""
        return self.steps * (2 if self.late_stops else 1) + bool(self.late_starts)

    def captured_steps(self, rank: int) -> range:
        first = int(rank in self.late_starts)
        return range(first, first + self.steps * (2 if rank in self.late_stops else 1))

    def host_ranks(self, host: int) -> tuple[int, ...]:
        return tuple(range(self.world_size)[host * DEVICES_PER_HOST : (host + 1) * DEVICES_PER_HOST])

    def stage_of(self, rank: int) -> int:
        return rank // self.stage_size

    def replica_of(self, rank: int) -> int:
        return rank % self.stage_size // self.tp

    def stage_ranks(self, stage: int) -> tuple[int, ...]:
        """Megatron's order: tp varies fastest, then dp, then pp."""
        return tuple(range(stage * self.stage_size, (stage + 1) * self.stage_size))

    def culprits(self, fault: Fault) -> tuple[int, ...]:
        """The ranks that a fault acts on, in order."""
        if fault.kind is FaultKind.STAGE_IMBALANCE:
            stages = sorted({self.stage_of(rank) for rank in fault.ranks})
            return tuple(rank for stage in stages for rank in self.stage_ranks(stage))
        if fault.kind is FaultKind.WORKLOAD_IMBALANCE:
            replicas = {self.replica_of(rank) for rank in fault.ranks} or set(range(self.dp))
            return tuple(rank for rank in range(self.world_size) if self.replica_of(rank) in replicas)
        if fault.kind is FaultKind.SLOW_NETWORK:
            hosts = sorted({rank // DEVICES_PER_HOST for rank in fault.ranks})
            return tuple(rank for host in hosts for rank in self.host_ranks(host))
        if fault.kind is FaultKind.HOT_EXPERT:
            # Each expert-parallel group of the stage has a copy of the expert, in the same place.
            copies = (self.stage_ranks(self.stage_of(rank))[rank % self.ep :: self.ep] for rank in fault.ranks)
            return tuple(sorted(set().union(*copies)))
        return tuple(sorted(set(fault.ranks)))

    def _check_settings(self) -> None:
        counts = "steps", "micro_batches", "layers", "hidden_size", "sequence_length", "requests"
        for name in ("dp", "tp", "pp", "ep", *counts):
            if getattr(self, name) < 1:
                raise InvalidInputError(f"{name} must be 1 or more, not {getattr(self, name)}")
        for name in ("seed", "first_step", "counters_per_kernel"):
            if getattr(self, name) < 0:
                raise InvalidInputError(f"{name} must be 0 or more, not {getattr(self, name)}")
        limits = {
            "noise": MAX_NOISE,
            "link_noise": MAX_NOISE,
            "device_spread": MAX_NOISE,
            "token_spread": MAX_NOISE,
            "outlier_share": MAX_NOISE,
            "clock_drift_ppm": MAX_CLOCK_DRIFT_PPM,
            "ep": MAX_EP,
            "level": 1,
            "host_clock_offset_ns": MAX_CLOCK_OFFSET_NS,
            "device_clock_offset_ns": MAX_CLOCK_OFFSET_NS,
        }
        for name, limit in limits.items():
            if not 0 <= getattr(self, name) <= limit:
                raise InvalidInputError(f"{name} must be from 0 to {limit}, not {getattr(self, name)}")
        if self.world_size > MAX_RANKS:
            raise LimitError(f"dp x tp x pp is {self.world_size} ranks; the limit is {MAX_RANKS}")
        passes = self.simulated_steps * self.micro_batches * self.layers
        limit = min(MAX_LAYER_PASSES_PER_RANK, MAX_LAYER_PASSES // self.world_size)
        if passes > limit:
            raise LimitError(f"steps x micro-batches x layers is {passes}; the limit at this many ranks is {limit}")

    def _check_framework(self) -> None:
        is_fsdp, is_vllm = self.framework is Framework.FSDP, self.framework is Framework.VLLM
        mistakes = {
            f"ep must divide dp x tp, which is {self.stage_size}": self.stage_size % self.ep != 0,
            "a fused dispatch needs an ep of 2 or more": self.fused_dispatch and self.ep == 1,
            "fused matmuls need a tp of 2 or more": self.fused_matmuls and self.tp == 1,
            "only vllm replays a graph": self.graph and not is_vllm,
            "experts in a graph need a fused dispatch": self.graph and self.ep > 1 and not self.fused_dispatch,
            "fsdp needs a dp of 2 or more": is_fsdp and self.dp == 1,
            "fsdp needs a tp, pp and ep of 1": is_fsdp and max(self.tp, self.pp, self.ep) > 1,
            "vllm needs a pp of 1": is_vllm and self.pp > 1,
            "vllm needs an ep of dp x tp, or a dp and ep of 1": (
                is_vllm and max(self.dp, self.ep) > 1 and self.ep != self.stage_size
            ),
        }
        for message, is_made in mistakes.items():
            if is_made:
                raise InvalidInputError(message)

    def _check_ranks(self, ranks: tuple[int, ...], owner: str) -> None:
        for rank in ranks:
            if not 0 <= rank < self.world_size:
                raise InvalidInputError(f"{owner}: there is no rank {rank}; ranks run from 0 to {self.world_size - 1}")

    def _check_fault(self, fault: Fault) -> None:
        self._check_ranks(fault.ranks, fault.kind)
        if not 0 < fault.cost <= MAX_COST:
            raise InvalidInputError(
                f"{fault.kind}: the cost is a fraction of a step, above 0 and up to {MAX_COST:g}, not {fault.cost:g}"
            )
        if fault.strength is not None and not 0 < fault.strength <= MAX_COST:
            raise InvalidInputError(f"{fault.kind}: the strength is above 0 and up to {MAX_COST:g}")
        if self.framework is Framework.VLLM and fault.kind in (FaultKind.DATALOADER, FaultKind.WORKLOAD_IMBALANCE):
            raise InvalidInputError(f"{fault.kind} is a fault of training, not of vllm")
        if fault.kind is FaultKind.HOT_EXPERT and self.ep == 1:
            raise InvalidInputError(f"{fault.kind} needs an ep of 2 or more")
        if fault.kind is FaultKind.SLOW_NETWORK and self.world_size <= DEVICES_PER_HOST:
            raise InvalidInputError(f"{fault.kind} needs a second host, so more than {DEVICES_PER_HOST} ranks")
        if fault.period < 1:
            raise InvalidInputError(f"{fault.kind}: the period must be 1 or more, not {fault.period}")
        if fault.kind is FaultKind.WORKLOAD_IMBALANCE:
            if self.dp < 2:
                raise InvalidInputError(f"{fault.kind} needs a dp of 2 or more")
        elif not fault.ranks:
            raise InvalidInputError(f"{fault.kind} needs at least one rank")
        if fault.kind is FaultKind.SLOW_LINK and len(set(fault.ranks)) != 2:
            raise InvalidInputError(f"{fault.kind} needs exactly two ranks, the ends of the link")
        if fault.kind is FaultKind.STAGE_IMBALANCE and len(self.culprits(fault)) == self.world_size:
            raise InvalidInputError(f"{fault.kind} needs a pp of 2 or more, and a stage that it leaves alone")
