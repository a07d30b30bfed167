"""The trace events of the host. They are templates, as a JSON encoder would need a dictionary per event."""

from collections.abc import Iterator

from npuscope_simulator.model.program import Action
from npuscope_simulator.records import HostSpan, Span
from npuscope_simulator.text.lanes import Lanes
from npuscope_simulator.text.naming import timestamp

OPERATOR_ARGUMENTS = '"cat": "cpu_op", "args": {"Sequence number": -1, "Fwd thread id": 0}'
NESTING_NS = 1_000  # between the start of a call and that of the call inside it
ENQUEUE_LEAD_NS = 3_000  # before the operator's end
DATALOADER_OPERATOR = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
DATALOADER_FILE = "torch/utils/data/dataloader.py"
FETCH_FRAMES = ("(1298): _next_data", "(1265): _get_data", "(1119): _try_get_data")
LAUNCH_FRAME = "torch/_ops.py(1116): __call__"
STALL_FRAME = "train.py(212): write_metrics"
PREPARE_FRAME = "vllm_ascend/worker/model_runner_v1.py(512): _prepare_inputs"
REPLAY_FRAME = "torch_npu/npu/graphs.py(225): replay"


class HostEvents:
    def __init__(self, lanes: Lanes, level: int) -> None:
        self._lanes = lanes
        self._level = level
        self._main = f'"pid": {lanes.python}, "tid": {lanes.python}'
        self._queue = f'"pid": {lanes.python}, "tid": {lanes.queue_thread}'
        self._cann = f'"pid": {lanes.cann}, "tid": {lanes.queue_thread}'
        self._frame_count = 0

    def operator(self, name: str, span: Span) -> str:
        return f'{{"ph": "X", "name": "{name}", {self._main}, {timing(span)}, {OPERATOR_ARGUMENTS}}}'

    def launch(self, operator: str, api: str, item: str, span: Span, connection: int, device_start_ns: int) -> str:
        """A framework operator, its way through the task queue, and the starts of its flows to the device."""
        start_ns, end_ns = span
        enqueued, dequeued = timestamp(end_ns - ENQUEUE_LEAD_NS), timestamp(end_ns + NESTING_NS)
        launched = timestamp(end_ns + 3 * NESTING_NS)
        flow = f'"bp": "e", "name": "enqueue_to_dequeue", "id": {connection}'
        correlation = f'"args": {{"correlation_id": {connection}}}'
        events = (
            f"{self._frame(LAUNCH_FRAME, span)}, {self.operator(operator, span)}, "
            f'{{"ph": "X", "name": "Enqueue@{api}", {self._main}, "ts": "{enqueued}", "dur": 1.5, '
            f'"cat": "enqueue", {correlation}}}, '
            f'{{"ph": "s", {flow}, {self._main}, "ts": "{enqueued}", "cat": "async_task_queue"}}, '
            f'{{"ph": "X", "name": "Dequeue@{api}", {self._queue}, "ts": "{dequeued}", "dur": 10.0, '
            f'"cat": "dequeue", {correlation}}}, '
            f'{{"ph": "f", {flow}, {self._queue}, "ts": "{dequeued}", "cat": "async_task_queue"}}, '
            f'{{"ph": "s", "bp": "e", "name": "torch_to_npu", "id": {device_start_ns}, {self._main}, '
            f'"ts": "{timestamp(start_ns)}", "cat": "async_npu"}}, '
            f'{{"name": "HostToDevice{connection}", "ph": "s", "cat": "HostToDevice", "id": "{connection}", '
            f'{self._cann}, "ts": "{launched}"}}'
        )
        if not self._level:
            return events
        thread = self._lanes.queue_thread
        called = timestamp(end_ns + 2 * NESTING_NS)
        return (
            f'{events}, {{"name": "AscendCL@{api}", {self._cann}, "ts": "{called}", "dur": 8.0, '
            f'"args": {{"Thread Id": {thread}, "Mode": "ACL_NN", "level": "acl", "id": "{api}", "item_id": "0", '
            f'"connection_id": {connection - 1}}}, "ph": "X"}}, '
            f'{{"name": "Node@launch", {self._cann}, "ts": "{launched}", "dur": 6.0, '
            f'"args": {{"Thread Id": {thread}, "Mode": "launch", "level": "node", "id": "0", "item_id": "{item}", '
            f'"connection_id": {connection}}}, "ph": "X"}}'
        )

    def activity(self, host: HostSpan) -> Iterator[str]:
        lanes, span = self._lanes, host.span
        match host.action:
            case Action.FETCH:
                yield self._frame(f"{DATALOADER_FILE}(625): __next__", span)
                yield self.operator(DATALOADER_OPERATOR, inside(span, 1))
                for depth, frame in enumerate(FETCH_FRAMES, start=2):
                    yield self._frame(DATALOADER_FILE + frame, inside(span, depth))
            case Action.COLLECT_GARBAGE:
                place = f'"pid": {lanes.gc}, "tid": {lanes.python}'
                yield f'{{"ph": "X", "name": "GC", {place}, {timing(span)}, "cat": "GC", "args": {{}}}}'
            case Action.STALL:
                yield self._frame(STALL_FRAME, span)
            case Action.PREPARE_INPUTS:
                yield self._frame(PREPARE_FRAME, span)
            case Action.REPLAY:
                yield self._frame(REPLAY_FRAME, span)
                yield from self._runtime_call("aclmdlRIExecuteAsync", inside(span, 1))
            case Action.SYNCHRONIZE:
                yield self.operator("aten::item", span)
                yield self.operator("aten::_local_scalar_dense", inside(span, 1))
                yield from self._runtime_call("aclrtSynchronizeStream", inside(span, 2))

    def _runtime_call(self, name: str, span: Span) -> Iterator[str]:
        lanes = self._lanes
        if self._level:
            yield (
                f'{{"name": "AscendCL@{name}", "pid": {lanes.cann}, "tid": {lanes.python}, {timing(span)}, '
                f'"args": {{"Thread Id": {lanes.python}, "Mode": "ACL_RTS", "level": "acl", "id": "{name}", '
                '"item_id": "0", "connection_id": 0}, "ph": "X"}'
            )

    def _frame(self, name: str, span: Span) -> str:
        self._frame_count += 1
        return (
            f'{{"ph": "X", "name": "{name}", {self._main}, {timing(span)}, "cat": "python_function", '
            f'"args": {{"Python id": {self._frame_count}, "Python parent id": 0}}}}'
        )


def timing(span: Span) -> str:
    return f'"ts": "{timestamp(span.start_ns)}", "dur": {(span.end_ns - span.start_ns) / 1000}'


def inside(span: Span, depth: int) -> Span:
    return Span(span.start_ns + depth * NESTING_NS, span.end_ns - depth * NESTING_NS)
