"""The instructions that every rank of one pipeline stage runs, in order: Megatron's 1F1B schedule."""

from collections import Counter
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from npuscope_simulator.job import GradientSync, Job, PipelineStyle
from npuscope_simulator.model import kernels
from npuscope_simulator.model.network import ChannelKey, Role


class Action(Enum):
    KERNEL = auto()
    COMMUNICATE = auto()
    AWAIT_GRADIENTS = auto()  # the compute stream waits for the overlapped collectives
    FETCH = auto()
    COLLECT_GARBAGE = auto()
    STALL = auto()
    SYNCHRONIZE = auto()


class OpType(StrEnum):
    ALL_REDUCE = "allReduce"
    REDUCE_SCATTER = "reduceScatter"
    ALL_GATHER = "allGather"
    SEND = "send"
    RECEIVE = "receive"
    BATCH = "batchSendRecv"


@dataclass(frozen=True, slots=True)
class Exchange:
    channel: ChannelKey
    index: int  # among the channel's ops; every stage that takes part counts alike
    type: OpType
    blocking: bool = True
    forward: bool = True  # whether data flows from lower ranks to higher ones
    backward: bool = True

    @property
    def passes(self) -> int:
        """An all-reduce is a reduce-scatter and then an all-gather."""
        return 2 if self.type is OpType.ALL_REDUCE else 1


@dataclass(frozen=True, slots=True)
class Instruction:
    action: Action
    step: int
    kernel: str = ""
    exchange: Exchange | None = None


def build_program(job: Job, stage: int) -> list[Instruction]:
    """Every stage's program has an output head. It runs only on a stage that a fault gives one."""
    builder = _Builder(job, stage)
    for step in range(job.steps):
        builder.add_step(step)
    return builder.program


class _Builder:
    def __init__(self, job: Job, stage: int) -> None:
        self.job = job
        self.stage = stage
        self.step = 0
        self.program: list[Instruction] = []
        self._op_counts: Counter[ChannelKey] = Counter()

    def add_step(self, step: int) -> None:
        self.step = step
        self._add(Action.FETCH, Action.STALL)
        self._launch("zero_gradients")
        self._add(Action.COLLECT_GARBAGE)
        self._run_pipeline()
        if self.job.gradient_sync is GradientSync.BLOCKING:
            for _ in range(self.job.layers * kernels.BUCKETS_PER_LAYER):
                self._reduce_gradients()
        self._add(Action.AWAIT_GRADIENTS)
        self._launch("gradient_norm")
        if self.job.world_size > 1:
            self._communicate(ChannelKey(Role.WORLD, 0), OpType.ALL_REDUCE)
        for _ in range(self.job.layers * kernels.BUCKETS_PER_LAYER):
            self._launch("adam")
            if self.job.sharded_optimizer and self.job.dp > 1:
                self._communicate(ChannelKey(Role.DP, self.stage), OpType.ALL_GATHER)
        self._add(Action.SYNCHRONIZE)

    def _run_pipeline(self) -> None:
        total = self.job.micro_batches
        warm_up = min(self.job.pp - self.stage - 1, total)
        steady = total - warm_up
        before, after = self.stage - 1, self.stage
        for _ in range(warm_up):
            self._cross(before, forward=True)
            self._forward()
            self._cross(after, forward=True)
        if steady:
            self._cross(before, forward=True)
        for index in range(steady):
            self._forward()
            self._cross(after, forward=True, backward=True)
            self._backward(is_last=index == total - 1)
            self._cross(before, forward=index < steady - 1, backward=True)
        for index in range(steady, total):
            self._cross(after, backward=True)
            self._backward(is_last=index == total - 1)
            self._cross(before, backward=True)

    def _forward(self) -> None:
        for _ in range(self.job.layers):
            self._run_sharded(kernels.ATTENTION_FORWARD)
            self._run_sharded(kernels.FEED_FORWARD)
        self._launch("add", *kernels.HEAD_FORWARD)

    def _backward(self, is_last: bool) -> None:
        self._launch(*kernels.HEAD_BACKWARD)
        for block in (kernels.FEED_BACKWARD, kernels.ATTENTION_BACKWARD) * self.job.layers:
            self._run_sharded(block)
            self._launch("norm_gradient")
            if is_last and self.job.gradient_sync is GradientSync.OVERLAPPED:
                self._reduce_gradients()

    def _run_sharded(self, block: tuple[str, ...]) -> None:
        self._launch(*block)
        if self.job.tp > 1:
            self._communicate(ChannelKey(Role.TP, self.stage), OpType.ALL_REDUCE)

    def _reduce_gradients(self) -> None:
        if self.job.dp > 1:
            op_type = OpType.REDUCE_SCATTER if self.job.sharded_optimizer else OpType.ALL_REDUCE
            blocking = self.job.gradient_sync is GradientSync.BLOCKING
            self._communicate(ChannelKey(Role.DP, self.stage), op_type, blocking=blocking)

    def _cross(self, boundary: int, forward: bool = False, backward: bool = False) -> None:
        """Pass activations forward and gradients backward between stages `boundary` and `boundary + 1`."""
        if not 0 <= boundary < self.job.pp - 1:
            return
        channel = ChannelKey(Role.PP, boundary)
        if self.job.pipeline_style is PipelineStyle.BATCHED:
            self._communicate(channel, OpType.BATCH, forward=forward, backward=backward)
            return
        # Both sides take the forward transfer first, so blocking sends cannot deadlock.
        is_earlier = boundary == self.stage
        if forward:
            self._communicate(channel, OpType.SEND if is_earlier else OpType.RECEIVE, backward=False)
        if backward:
            self._communicate(channel, OpType.RECEIVE if is_earlier else OpType.SEND, forward=False)

    def _communicate(
        self, channel: ChannelKey, op_type: OpType, blocking: bool = True, forward: bool = True, backward: bool = True
    ) -> None:
        exchange = Exchange(channel, self._op_counts[channel], op_type, blocking, forward, backward)
        self._op_counts[channel] += 1
        self.program.append(Instruction(Action.COMMUNICATE, self.step, exchange=exchange))

    def _launch(self, *names: str) -> None:
        self.program += [Instruction(Action.KERNEL, self.step, name) for name in names]

    def _add(self, *actions: Action) -> None:
        self.program += [Instruction(action, self.step) for action in actions]
