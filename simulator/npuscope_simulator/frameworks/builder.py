"""The instructions that frameworks have in common."""

from abc import ABC, abstractmethod
from collections import Counter

from npuscope_simulator.job import Job
from npuscope_simulator.model.network import ChannelKey, Role
from npuscope_simulator.model.program import Action, Exchange, Instruction, OpType, Payload


class Builder(ABC):
    def __init__(self, job: Job, stage: int) -> None:
        self.job = job
        self.stage = stage
        self.is_in_graph = False
        self._step = 0
        self._program: list[Instruction] = []
        self._op_counts: Counter[ChannelKey] = Counter()

    def build(self) -> list[Instruction]:
        for step in range(self.job.simulated_steps):
            self._step = step
            self.add_step()
            if not self.job.runs_ahead:
                self.add(Action.SYNCHRONIZE)
        return self._program

    @abstractmethod
    def add_step(self) -> None: ...

    def add(self, *actions: Action) -> None:
        self._program += [Instruction(action, self._step) for action in actions]

    def launch(self, *kernels: str) -> None:
        self._program += [Instruction(Action.KERNEL, self._step, name, in_graph=self.is_in_graph) for name in kernels]

    def communicate(
        self, role: Role, op_type: OpType, payload: Payload, blocking: bool = True, inside_kernel: str = ""
    ) -> Exchange:
        channel = ChannelKey(role, 0 if role is Role.WORLD else self.stage)
        return self.add_exchange(Exchange(channel, self.next_index(channel), op_type, payload, blocking), inside_kernel)

    def next_index(self, channel: ChannelKey) -> int:
        self._op_counts[channel] += 1
        return self._op_counts[channel] - 1

    def add_exchange(self, exchange: Exchange, inside_kernel: str = "") -> Exchange:
        action = Action.KERNEL if inside_kernel else Action.COMMUNICATE
        self._program.append(Instruction(action, self._step, inside_kernel, exchange, in_graph=self.is_in_graph))
        return exchange

    def wait_for(self, exchange: Exchange) -> None:
        self._program.append(Instruction(Action.AWAIT, self._step, awaited=exchange))

    def route_tokens(self) -> None:
        self.launch("router", "top_k")
        if not self.job.fused_dispatch:
            # The host passes the sizes to alltoallv, so it must first read every rank's token counts.
            self.communicate(Role.EP, OpType.ALL_GATHER, Payload.SCALAR)
            self.add(Action.SYNCHRONIZE)

    def run_experts(self, kernels: tuple[str, ...]) -> None:
        """Sends tokens to their experts and back. Each tensor-parallel rank sends a slice of its replica's tokens."""
        if self.job.fused_dispatch:
            self.communicate(Role.EP, OpType.ALL_TO_ALL, Payload.TO_EXPERTS, inside_kernel="dispatch")
            self.launch(*kernels)
            self.communicate(Role.EP, OpType.ALL_TO_ALL, Payload.FROM_EXPERTS, inside_kernel="combine")
        else:
            self.launch("permute")
            self.communicate(Role.EP, OpType.ALL_TO_ALL, Payload.TO_EXPERTS)
            self.launch(*kernels)
            self.communicate(Role.EP, OpType.ALL_TO_ALL, Payload.FROM_EXPERTS)
            self.launch("unpermute")
        if self.job.tp > 1:
            self.communicate(Role.TP, OpType.ALL_GATHER, Payload.ACTIVATIONS)
