"""What one rank did, in epoch nanoseconds on its own clock. Writers of any format read these."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from npuscope_simulator.model.kernels import BF16_BYTES, Kernel
from npuscope_simulator.model.network import Group, Role, host_of
from npuscope_simulator.model.program import Action, OpType


class TaskType(StrEnum):
    RECORD = "Notify_Record"
    WAIT = "Notify_Wait"
    COPY = "Memcpy"
    REDUCE = "Reduce_Inline"
    RDMA_SEND = "RDMASend"


class Transport(StrEnum):
    LOCAL = "LOCAL"
    HCCS = "HCCS"
    RDMA = "RDMA"


class Span(NamedTuple):
    start_ns: int
    end_ns: int

    @property
    def duration_ns(self) -> int:
        return self.end_ns - self.start_ns


class KernelRun(NamedTuple):
    step: int
    kernel: Kernel
    launch: Span  # on the host
    span: Span


class HostSpan(NamedTuple):
    step: int
    action: Action
    span: Span


class Task(NamedTuple):
    type: TaskType
    plane: int
    peer: int  # a global rank
    start_ns: int
    end_ns: int
    size_bytes: int = 0


class Transfer(NamedTuple):
    """Logged by the rank that drives it: the receiver on HCCS, the sender on RDMA."""

    transport: Transport
    plane: int
    peer: int
    size_bytes: int
    span: Span


@dataclass(frozen=True)
class CommunicationOp:
    step: int
    type: OpType
    group: Group
    index: int  # among this rank's ops in the group
    payload_bytes: int
    launch: Span
    span: Span
    tasks: list[Task]
    transfers: list[Transfer]

    @property
    def data_type(self) -> str:
        return "FP32" if self.group.role is Role.WORLD else "BFP16"

    @property
    def element_count(self) -> int:
        elements = 1 if self.group.role is Role.WORLD else self.payload_bytes // BF16_BYTES
        is_sharded = self.type in (OpType.REDUCE_SCATTER, OpType.ALL_GATHER)
        return elements // len(self.group.ranks) if is_sharded else elements

    @property
    def algorithm(self) -> str:
        return "MESH-RING" if host_of(self.group.ranks[0]) == host_of(self.group.ranks[-1]) else "MESH-RING-RING"


@dataclass(frozen=True)
class RankTimeline:
    rank: int
    groups: dict[Role, Group]
    steps: dict[int, Span]  # on the host, by step number
    kernels: list[KernelRun]
    ops: list[CommunicationOp]
    host_spans: list[HostSpan]

    @property
    def span(self) -> Span:
        return Span(self.steps[min(self.steps)].start_ns, self.steps[max(self.steps)].end_ns)
