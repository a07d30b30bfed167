"""What one rank did, in epoch nanoseconds on its own clock. Writers of any format read these."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from npuscope_simulator.model.kernels import BF16_BYTES, Kernel
from npuscope_simulator.model.network import Group, Role, host_of
from npuscope_simulator.model.program import Action, OpType, Payload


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
    in_graph: bool = False  # then the host makes no call for it, and `launch` is empty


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
    index: int  # among the capture's ops in the group
    payload: Payload
    payload_bytes: int
    launch: Span
    span: Span
    tasks: list[Task]
    transfers: list[Transfer]
    in_graph: bool

    @property
    def data_type(self) -> str:
        return "FP32" if self.payload is Payload.SCALAR else "BFP16"

    @property
    def element_count(self) -> int:
        if self.payload is Payload.SCALAR:
            return 1
        elements = self.payload_bytes // BF16_BYTES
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
        """The profiler stops once the device has caught up with the host."""
        last_ends_ns = [runs[-1].span.end_ns for runs in (self.kernels, self.ops) if runs]
        return Span(self.steps[min(self.steps)].start_ns, max(self.steps[max(self.steps)].end_ns, *last_ends_ns))
