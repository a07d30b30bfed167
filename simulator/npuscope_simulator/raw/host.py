"""CANN's records of what the host queues."""

import struct
from collections import Counter
from typing import NamedTuple

from npuscope_simulator.model.kernels import Core, Kernel
from npuscope_simulator.raw.prof import ProfFolder
from npuscope_simulator.records import CommunicationOp, Span, TaskType
from npuscope_simulator.text.naming import NONE
from npuscope_simulator.text.tables import CUBE_CORES, VECTOR_CORES

ACL, MODEL, NODE, HCCL, RUNTIME = 20000, 15000, 10000, 5500, 5000
MAGIC = 0x5A5A
TASK_IDS = 2**16
FIRST_CALL_TYPE = 327_681
TYPES = {
    (RUNTIME, "KERNEL_AICORE"): 0,
    (RUNTIME, "KERNEL_AICPU"): 1,
    (RUNTIME, "FFTS_PLUS"): 52,
    (RUNTIME, "KERNEL_AIVEC"): 66,
    (RUNTIME, "FLIP_TASK"): 98,
    (RUNTIME, "KERNEL_MIX_AIC"): 108,
    (NODE, "node_basic_info"): 0,
    (NODE, "tensor_info"): 1,
    (NODE, "context_id_info"): 4,
    (NODE, "launch"): 5,
    (NODE, "hccl_op_info"): 10,
    (HCCL, "context_id_info"): 4,
    (HCCL, "master"): 65537,
    (HCCL, "slave"): 65538,
}
CORE_CODES = {Core.CUBE: 0, Core.VECTOR: 2, Core.MIXED: 4}
TENSORS_PER_RECORD, DIMENSIONS = 5, 8
FLOAT, BFLOAT16, ND = 0, 27, 2
HCCL_DATA_TYPES = {"FP32": 4, "BFP16": 11}
ON_CHIP, HCCS, ROCE = 0, 1, 3
SDMA, RDMA, LOCAL = 0, 1, 2
# The transport, and the link when the peer is another rank.
TASK_ROUTES = {
    TaskType.RECORD: (SDMA, NONE),
    TaskType.WAIT: (LOCAL, NONE),
    TaskType.COPY: (SDMA, HCCS),
    TaskType.REDUCE: (SDMA, HCCS),
    TaskType.RDMA_SEND: (RDMA, ROCE),
}

HEADER = struct.Struct("<HHIIIQ")
TENSOR = struct.Struct(f"<3I{DIMENSIONS}I")
HCCL_TASK = struct.Struct("<3Q6IQ2Id3Q5I")


class TaskId(NamedTuple):
    stream: int
    task: int


class HostRecords:
    def __init__(self, folder: ProfFolder, thread: int) -> None:
        self._folder, self.thread = folder, thread
        self._types: dict[tuple[int, str], int] = {}
        self._queued: Counter[int] = Counter()

    def call(self, level: int, name: str, span: Span, item: str = "") -> None:
        body = struct.pack("<2Q", self._folder.host_tick(span.end_ns), self._folder.hash(item) if item else 0)
        self._folder.add_to_host("aging.api_event.data", self._header(level, name, span.start_ns) + body)

    def queue(self, stream: int, task_type: str, time_ns: int) -> TaskId:
        """Takes the stream's next id. Before one that has wrapped, the device must log a flip too."""
        wraps, task = divmod(self._queued[stream], TASK_IDS)
        self._queued[stream] += 1
        if wraps and not task:
            self._track(TaskId(stream, 0), wraps, "FLIP_TASK", time_ns - 100)
        self._track(TaskId(stream, task), wraps, task_type, time_ns)
        return TaskId(stream, task)

    def has_just_wrapped(self, stream: int) -> bool:
        return self._queued[stream] > 1 and self._queued[stream] % TASK_IDS == 1

    def describe_kernel(self, kernel: Kernel, time_ns: int) -> None:
        name = self._folder.hash(kernel.name)
        if kernel.core is Core.MIXED:
            self._additional(NODE, "context_id_info", time_ns, struct.pack("<Q2I", name, 1, 0))
        if not self._folder.level:
            return
        blocks = VECTOR_CORES if kernel.core is Core.VECTOR else CUBE_CORES
        per_block = VECTOR_CORES // CUBE_CORES if kernel.core is Core.MIXED else 0
        node = struct.pack("<QIQ2H", name, CORE_CODES[kernel.core], self._folder.hash(kernel.type), blocks, per_block)
        self._compact(NODE, "node_basic_info", time_ns, node)
        data_type = FLOAT if kernel.is_float32 else BFLOAT16
        tensors = [
            TENSOR.pack(direction, ND, data_type, *shape, *[0] * (DIMENSIONS - len(shape)))
            for direction, shapes in enumerate((kernel.inputs, kernel.outputs))
            for shape in shapes
        ]
        for first in range(0, len(tensors), TENSORS_PER_RECORD):
            some = tensors[first : first + TENSORS_PER_RECORD]
            self._additional(NODE, "tensor_info", time_ns, struct.pack("<QI", name, len(some)) + b"".join(some))

    def describe_op(self, op: CommunicationOp, time_ns: int) -> None:
        hashed, members = self._folder.hash, op.group.ranks
        group, data_type = hashed(op.group.id), HCCL_DATA_TYPES[op.data_type]
        info = struct.pack("<2B3Q", 0, data_type, hashed(op.algorithm), op.element_count, group)
        self._compact(NODE, "hccl_op_info", time_ns, info)
        self._additional(HCCL, "context_id_info", time_ns, struct.pack("<Q3I", 0, 2, 0, len(op.tasks)))
        payloads = {(transfer.plane, transfer.span.start_ns) for transfer in op.transfers}
        for context, task in enumerate(op.tasks if self._folder.level else ()):
            transport, link = TASK_ROUTES[task.type]
            ranks = members.index(self._folder.rank), members.index(task.peer), len(members)
            route = ON_CHIP if task.peer == self._folder.rank else link, transport
            rdma_kind = int((task.plane, task.start_ns) in payloads) if transport == RDMA else NONE
            identity = hashed(task.type), 0, group, *ranks, 1, task.plane, context
            record = HCCL_TASK.pack(*identity, 0, 0, 0, 0.0, 0, 0, task.size_bytes, NONE, data_type, *route, rdma_kind)
            self._additional(HCCL, "hccl_info", time_ns, record)

    def _track(self, task: TaskId, wraps: int, task_type: str, time_ns: int) -> None:
        body = struct.pack("<4HQ", self._folder.device, *task, wraps, self._type(RUNTIME, task_type))
        self._compact(RUNTIME, "task_track", time_ns, body)

    def _compact(self, level: int, name: str, time_ns: int, body: bytes) -> None:
        self._folder.add_to_host(f"aging.compact.{name}", (self._header(level, name, time_ns) + body).ljust(64, b"\0"))

    def _additional(self, level: int, name: str, time_ns: int, body: bytes) -> None:
        record = self._header(level, name, time_ns) + body
        self._folder.add_to_host(f"aging.additional.{name}", record.ljust(256, b"\0"))

    def _header(self, level: int, name: str, time_ns: int) -> bytes:
        return HEADER.pack(MAGIC, level, self._type(level, name), self.thread, 0, self._folder.host_tick(time_ns))

    def _type(self, level: int, name: str) -> int:
        if (level, name) not in self._types:
            number = self._types[level, name] = TYPES.get((level, name), FIRST_CALL_TYPE + len(self._types))
            self._folder.add_to_host("unaging.additional.type_info_dic", f"{level}_{number}:{name}\n".encode())
        return self._types[level, name]
