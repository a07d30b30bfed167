"""A decode step of vllm-ascend: one new token for each request, eagerly or as a replayed graph."""

from npuscope_simulator.frameworks.builder import Builder
from npuscope_simulator.model import expert_kernels, kernels
from npuscope_simulator.model.network import Role
from npuscope_simulator.model.program import Action, OpType, Payload


class Vllm(Builder):
    def add_step(self) -> None:
        self.add(Action.PREPARE_INPUTS, Action.STALL, Action.COLLECT_GARBAGE)
        if self.job.graph:
            self.add(Action.REPLAY)
        self.is_in_graph = self.job.graph
        self._run_model()
        self.is_in_graph = False
        self.launch("logits")
        if self.job.tp > 1:
            self.communicate(Role.TP, OpType.ALL_GATHER, Payload.LOGITS)
        self.launch("sample")

    def _run_model(self) -> None:
        self.launch("embed")
        for _ in range(self.job.layers):
            self._run_sharded(kernels.ATTENTION_DECODE)
            if self.job.ep > 1:
                self.launch("add_norm")
                self.route_tokens()
                self.run_experts(expert_kernels.FORWARD)
            else:
                self._run_sharded(kernels.FEED_DECODE)

    def _run_sharded(self, block: tuple[str, ...]) -> None:
        if self.job.fused_matmuls:
            self.launch(*block[:-1])
            self.communicate(Role.TP, OpType.ALL_REDUCE, Payload.ACTIVATIONS, inside_kernel=block[-1])
            return
        self.launch(*block)
        if self.job.tp > 1:
            self.communicate(Role.TP, OpType.ALL_REDUCE, Payload.ACTIVATIONS)
