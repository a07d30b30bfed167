"""Megatron's training step: a 1F1B pipeline of tensor-parallel layers, dense or with experts."""

from npuscope_simulator.frameworks.builder import Builder
from npuscope_simulator.job import GradientSync, PipelineStyle
from npuscope_simulator.model import expert_kernels, kernels
from npuscope_simulator.model.network import ChannelKey, Role
from npuscope_simulator.model.program import Action, Exchange, OpType, Payload


class Megatron(Builder):
    """Every stage's program has an output head. It runs only on a stage that a fault gives one."""

    def add_step(self) -> None:
        self.add(Action.FETCH, Action.STALL)
        self.launch("zero_gradients")
        self.add(Action.COLLECT_GARBAGE)
        self._run_pipeline()
        if self.job.gradient_sync is GradientSync.BLOCKING:
            for role in self._bucket_roles():
                self._reduce_gradients(role)
        self.add(Action.AWAIT)
        self.launch("gradient_norm")
        if self.job.world_size > 1:
            self.communicate(Role.WORLD, OpType.ALL_REDUCE, Payload.SCALAR)
        for role in self._bucket_roles():
            self.launch("adam")
            if self.job.sharded_optimizer and self._has_replicas(role):
                self.communicate(role, OpType.ALL_GATHER, Payload.BUCKET)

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
            if self.job.ep > 1:
                self.launch("add", "norm")
                self.route_tokens()
                self.run_experts(expert_kernels.FORWARD)
            else:
                self._run_sharded(kernels.FEED_FORWARD)
        self.launch("add", *kernels.HEAD_FORWARD)

    def _backward(self, is_last: bool) -> None:
        self.launch(*kernels.HEAD_BACKWARD)
        blocks = (kernels.FEED_BACKWARD, kernels.ATTENTION_BACKWARD) * self.job.layers
        for block, role in zip(blocks, self._bucket_roles(), strict=True):
            if role is Role.EXPERT_DP:
                self.run_experts(expert_kernels.BACKWARD)
            else:
                self._run_sharded(block)
            self.launch("norm_gradient")
            if is_last and self.job.gradient_sync is GradientSync.OVERLAPPED:
                self._reduce_gradients(role)

    def _run_sharded(self, block: tuple[str, ...]) -> None:
        if not self.job.fused_matmuls:
            self.launch(*block)
            if self.job.tp > 1:
                self.communicate(Role.TP, OpType.ALL_REDUCE, Payload.ACTIVATIONS)
            return
        for name in block:
            if name in kernels.FIRST_MATMULS:
                self.communicate(Role.TP, OpType.ALL_GATHER, Payload.ACTIVATIONS, inside_kernel=name)
            elif name in kernels.LAST_MATMULS:
                self.communicate(Role.TP, OpType.REDUCE_SCATTER, Payload.ACTIVATIONS, inside_kernel=name)
            else:
                self.launch(name)

    def _bucket_roles(self) -> tuple[Role, ...]:
        """The group that shares each bucket of parameters, in the order of the backward pass."""
        return (Role.EXPERT_DP if self.job.ep > 1 else Role.DP, Role.DP) * self.job.layers

    def _has_replicas(self, role: Role) -> bool:
        return self.job.dp > 1 if role is Role.DP else self.job.stage_size > self.job.ep

    def _reduce_gradients(self, role: Role) -> None:
        if self._has_replicas(role):
            op_type = OpType.REDUCE_SCATTER if self.job.sharded_optimizer else OpType.ALL_REDUCE
            self.communicate(role, op_type, Payload.BUCKET, blocking=self.job.gradient_sync is GradientSync.BLOCKING)

    def _cross(self, boundary: int, forward: bool = False, backward: bool = False) -> None:
        """Pass activations forward and gradients backward between stages `boundary` and `boundary + 1`."""
        if not 0 <= boundary < self.job.pp - 1:
            return
        if self.job.pipeline_style is PipelineStyle.BATCHED:
            self._transfer(boundary, OpType.BATCH, forward, backward)
            return
        # Both sides take the forward transfer first, so blocking sends cannot deadlock.
        is_earlier = boundary == self.stage
        if forward:
            self._transfer(boundary, OpType.SEND if is_earlier else OpType.RECEIVE, forward=True, backward=False)
        if backward:
            self._transfer(boundary, OpType.RECEIVE if is_earlier else OpType.SEND, forward=False, backward=True)

    def _transfer(self, boundary: int, op_type: OpType, forward: bool, backward: bool) -> None:
        channel = ChannelKey(Role.PP, boundary)
        index = self.next_index(channel)
        self.add_exchange(Exchange(channel, index, op_type, Payload.ACTIVATIONS, forward=forward, backward=backward))
