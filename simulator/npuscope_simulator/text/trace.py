"""trace_view.json: the device's events, joined with those of the host."""

from collections.abc import Iterator
from itertools import count, cycle
from typing import NamedTuple

from npuscope_simulator.job import Job
from npuscope_simulator.model.kernels import Core
from npuscope_simulator.model.program import Action, OpType
from npuscope_simulator.records import CommunicationOp, KernelRun, RankTimeline, Task, TaskType
from npuscope_simulator.text.host_events import HostEvents, timing
from npuscope_simulator.text.lanes import OVERLAP_LANES, Lanes
from npuscope_simulator.text.naming import COMPUTE_STREAM, NONE, model_id, op_name, timestamp
from npuscope_simulator.text.overlap import analyse_overlap
from npuscope_simulator.text.tables import CORE_MHZ

# The framework operator and the HCCL call behind each op.
OP_CALLS = {
    OpType.ALL_REDUCE: ("c10d::allreduce_", "HcclAllreduce"),
    OpType.REDUCE_SCATTER: ("c10d::_reduce_scatter_base_", "HcclReduceScatter"),
    OpType.ALL_GATHER: ("c10d::_allgather_base_", "HcclAllGather"),
    OpType.ALL_TO_ALL: ("c10d::alltoall_base_", "HcclAlltoAllV"),
    OpType.SEND: ("c10d::send", "HcclSend"),
    OpType.RECEIVE: ("c10d::recv_", "HcclRecv"),
    OpType.BATCH: ("HcclBatchSendRecv", "HcclBatchSendRecv"),
}
# A task's name in the Ascend Hardware process, its transport, and its link when the peer is another rank.
TASK_LABELS = {
    TaskType.RECORD: ("Write Value", "SDMA", "INVALID_TYPE"),
    TaskType.WAIT: ("Notify Wait", "LOCAL", "INVALID_TYPE"),
    TaskType.COPY: ("SDMA", "SDMA", "HCCS"),
    TaskType.REDUCE: ("SDMA", "SDMA", "HCCS"),
    TaskType.RDMA_SEND: ("Write Value", "RDMA", "ROCE"),
}


def trace_view(job: Job, seen: RankTimeline) -> str:
    return "[" + ", ".join(_Trace(job, seen).events()) + "]"


class _Place(NamedTuple):
    model: int
    stream: int
    task_id: int
    connection: int


class _Trace:
    def __init__(self, job: Job, seen: RankTimeline) -> None:
        self._job, self._seen = job, seen
        self._lanes = Lanes(seen)
        self._host = HostEvents(self._lanes, job.level)
        self._connections = count(2, 2)  # the odd number below each belongs to the launching API call

    def events(self) -> Iterator[str]:
        seen = self._seen
        if self._job.step_markers:
            for step, span in seen.steps.items():
                yield self._host.operator(f"ProfilerStep#{step}", span)
        for host_span in seen.host_spans:
            yield from self._host.activity(host_span)
        has_gc = any(host_span.action is Action.COLLECT_GARBAGE for host_span in seen.host_spans)
        yield from self._lanes.metadata(self._job.level, has_gc)
        yield from self._counters()
        for task_id, run in enumerate(seen.kernels):
            yield from self._kernel(task_id, run)
        for op in seen.ops:
            yield from self._op(op)
        for thread, spans in enumerate(analyse_overlap(seen.kernels, seen.ops)):
            place = f'"name": "{OVERLAP_LANES[thread]}", "pid": {self._lanes.overlap}, "tid": {thread}'
            yield from (f'{{{place}, {timing(span)}, "ph": "X"}}' for span in spans)

    def _kernel(self, task_id: int, run: KernelRun) -> Iterator[str]:
        kernel, connection = run.kernel, next(self._connections)
        # Vector kernels show as AI_CORE in a real trace too.
        task_type, subtask = ("MIX_AIC", 0) if kernel.core is Core.MIXED else ("AI_CORE", NONE)
        if not run.in_graph:
            yield self._host.launch(kernel.operator, kernel.api, kernel.name, run.launch, connection, run.span.start_ns)
        place = _Place(model_id(run), COMPUTE_STREAM, task_id, connection)
        yield self._hardware(kernel.name, task_type, place, subtask, timing(run.span))
        if not run.in_graph:
            yield _flow_ends(self._lanes.hardware, COMPUTE_STREAM, connection, run.span.start_ns)

    def _op(self, op: CommunicationOp) -> Iterator[str]:
        lanes, role, connection = self._lanes, op.group.role, next(self._connections)
        thread, stream = lanes.group_threads[role], lanes.group_streams[role]
        data_type, elements, algorithm = op.data_type, op.element_count, op.algorithm
        model = model_id(op)
        if not op.in_graph:
            yield self._host.launch(*OP_CALLS[op.type], f"hcom_{op.type}_", op.launch, connection, op.span.start_ns)
        yield (
            f'{{"name": "{op_name(op)}", "pid": {lanes.hccl}, "tid": {thread}, {timing(op.span)}, '
            f'"args": {{"connection_id": {connection}, "model id": {model}, "data_type": "{data_type}", '
            f'"alg_type": "{algorithm}", "count": {elements}}}, "ph": "X"}}'
        )
        if not op.in_graph:
            yield _flow_ends(lanes.hccl, thread, connection, op.span.start_ns)
        place = _Place(model, stream, op.index, connection)
        source = op.group.ranks.index(self._seen.rank)
        for context, task in enumerate(op.tasks):
            times = f'"ts": "{timestamp(task.start_ns)}", "dur": {(task.end_ns - task.start_ns) / 1000}'
            name = TASK_LABELS[task.type][0]
            yield self._hardware(name, name, place, context, times)
            if self._job.level:
                identity = f'"stream id": {stream}, "task id": {op.index}, "context id": {context}'
                arguments = _task_arguments(task, identity, source, op.group.ranks.index(task.peer), data_type, model)
                lane = f'"pid": {lanes.hccl}, "tid": {thread + task.plane + 1}'
                yield f'{{"name": "{task.type}", {lane}, {times}, "args": {{{arguments}}}, "ph": "X"}}'

    def _hardware(self, name: str, task_type: str, place: _Place, subtask: int, times: str) -> str:
        model, stream, task_id, connection = place
        return (
            f'{{"name": "{name}", "pid": {self._lanes.hardware}, "tid": {stream}, {times}, '
            f'"args": {{"Model Id": {model}, "Task Type": "{task_type}", "Physic Stream Id": {stream}, '
            f'"Task Id": {task_id}, "Batch Id": 0, "Subtask Id": {subtask}, "connection_id": {connection}}}, '
            '"ph": "X"}'
        )

    def _counters(self) -> Iterator[str]:
        lanes, span = self._lanes, self._seen.span
        for time_ns in span:
            yield _counter("AI Core Freq", time_ns, lanes.frequency, f'"MHz": {CORE_MHZ}')
        series = (
            ("read_bandwidth", lanes.accelerators, '"value": 0, "acc_id": 0'),
            ("write_bandwidth", lanes.accelerators, '"value": 0, "acc_id": 0'),
            ("QoS OTHERS", lanes.qos, '"value": 1900'),
            ("HBM 0/Read", lanes.hbm, '"Read(MB/s)": 96000.0'),
        )
        samples = self._job.counters_per_kernel * len(self._seen.kernels)
        for index, (name, pid, arguments) in zip(range(samples), cycle(series)):
            yield _counter(name, span.start_ns + span.duration_ns * index // samples, pid, arguments)


def _counter(name: str, time_ns: int, pid: int, arguments: str) -> str:
    place = f'"pid": {pid}, "tid": 0'
    return f'{{"name": "{name}", "ts": "{timestamp(time_ns)}", {place}, "args": {{{arguments}}}, "ph": "C"}}'


def _flow_ends(pid: int, thread: int, connection: int, start_ns: int) -> str:
    place = f'"pid": {pid}, "tid": {thread}, "ts": "{timestamp(start_ns)}"'
    return (
        f'{{"name": "HostToDevice{connection}", "ph": "f", "id": "{connection}", "cat": "HostToDevice", {place}, '
        f'"bp": "e"}}, {{"ph": "f", "bp": "e", "name": "torch_to_npu", "id": {start_ns}, {place}, "cat": "async_npu"}}'
    )


def _task_arguments(task: Task, identity: str, source: int, destination: int, data_type: str, model: int) -> str:
    _, transport, link = TASK_LABELS[task.type]
    duration_ns = task.end_ns - task.start_ns
    notify_id = 2**64 - 1 if task.size_bytes else 64 + 4 * destination
    return (
        f'"notify_id": "{notify_id}", "duration estimated(us)": {duration_ns // 1000 if task.size_bytes else 1}, '
        f'{identity}, "task type": "{task.type}", "src rank": {source}, "dst rank": {destination}, '
        f'"transport type": "{transport}", "size(Byte)": {task.size_bytes}, '
        f'"data type": "{data_type if task.type is TaskType.REDUCE else "INVALID_TYPE"}", '
        f'"link type": "{"ON_CHIP" if source == destination else link}", '
        f'"bandwidth(GB/s)": {task.size_bytes / duration_ns if task.size_bytes else 0.0}, "model id": {model}'
    )
