"""FSDP's training step, with each layer sharded over the default group and resharded after use.

All-gathers and reduce-scatters share that group's stream, so each waits for the one before it.
"""

from collections.abc import Iterator

from npuscope_simulator.frameworks.builder import Builder
from npuscope_simulator.model import kernels
from npuscope_simulator.model.network import Role
from npuscope_simulator.model.program import Action, Exchange, OpType, Payload


class Fsdp(Builder):
    def add_step(self) -> None:
        self.add(Action.FETCH, Action.STALL)
        self.launch("zero_gradients")
        self.add(Action.COLLECT_GARBAGE)
        for _ in range(self.job.micro_batches):
            for _ in self._gathered_layers():
                self.launch(*kernels.ATTENTION_FORWARD, *kernels.FEED_FORWARD, "add")
            for _ in self._gathered_layers():
                self.launch(*kernels.FEED_BACKWARD, "norm_gradient", *kernels.ATTENTION_BACKWARD, "norm_gradient")
                self.communicate(Role.WORLD, OpType.REDUCE_SCATTER, Payload.LAYER, blocking=False)
            self.add(Action.AWAIT)
        self.launch("gradient_norm")
        self.communicate(Role.WORLD, OpType.ALL_REDUCE, Payload.SCALAR)
        self.launch("adam")

    def _gathered_layers(self) -> Iterator[int]:
        """Yields each layer once its weights have arrived, and those of the next are on their way."""
        gather = self._gather()
        for layer in range(self.job.layers):
            self.wait_for(gather)
            if layer + 1 < self.job.layers:
                gather = self._gather()
            yield layer

    def _gather(self) -> Exchange:
        return self.communicate(Role.WORLD, OpType.ALL_GATHER, Payload.LAYER, blocking=False)
