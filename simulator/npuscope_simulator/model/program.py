"""The instructions that every rank of one pipeline stage runs, in order."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from npuscope_simulator.model.network import ChannelKey


class Action(Enum):
    KERNEL = auto()
    COMMUNICATE = auto()
    AWAIT = auto()  # the compute stream waits for one overlapped collective, or for all of them
    FETCH = auto()
    COLLECT_GARBAGE = auto()
    STALL = auto()
    SYNCHRONIZE = auto()
    PREPARE_INPUTS = auto()
    REPLAY = auto()  # one call that launches all the instructions of a graph


LAUNCHES = (Action.KERNEL, Action.COMMUNICATE, Action.REPLAY)


class OpType(StrEnum):
    ALL_REDUCE = "allReduce"
    REDUCE_SCATTER = "reduceScatter"
    ALL_GATHER = "allGather"
    ALL_TO_ALL = "alltoallv"
    SEND = "send"
    RECEIVE = "receive"
    BATCH = "batchSendRecv"


class Payload(Enum):
    SCALAR = auto()
    BUCKET = auto()  # of parameters or gradients
    LAYER = auto()  # all of a layer's buckets
    ACTIVATIONS = auto()
    LOGITS = auto()
    TO_EXPERTS = auto()
    FROM_EXPERTS = auto()


@dataclass(frozen=True, slots=True)
class Exchange:
    channel: ChannelKey
    index: int  # among the channel's ops; every stage that takes part counts alike
    type: OpType
    payload: Payload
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
    exchange: Exchange | None = None  # a kernel that has one communicates by itself, and shows as no op
    awaited: Exchange | None = None
    in_graph: bool = False
