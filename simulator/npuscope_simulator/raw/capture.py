"""A capture as the profiler leaves it when told not to analyse: a PROF folder and a FRAMEWORK folder."""

from collections.abc import Callable
from pathlib import Path

from npuscope.errors import InvalidInputError
from npuscope_simulator.captures import process_id, write_captures
from npuscope_simulator.job import Job
from npuscope_simulator.model.kernels import Core
from npuscope_simulator.model.program import Action
from npuscope_simulator.raw.device import FRAME_NS, DeviceRecords
from npuscope_simulator.raw.framework import FrameworkRecords
from npuscope_simulator.raw.host import ACL, HCCL, NODE, HostRecords, TaskId
from npuscope_simulator.raw.prof import SLICE_BYTES, ProfFolder
from npuscope_simulator.records import CommunicationOp, KernelRun, RankTimeline, Span
from npuscope_simulator.text.host_events import NESTING_NS, inside
from npuscope_simulator.text.lanes import Lanes
from npuscope_simulator.text.naming import COMPUTE_STREAM
from npuscope_simulator.text.tables import CORE_MHZ
from npuscope_simulator.text.trace import OP_CALLS
from npuscope_simulator.timeline import Timeline

TASK_TYPES = {Core.CUBE: "KERNEL_AICORE", Core.VECTOR: "KERNEL_AIVEC", Core.MIXED: "KERNEL_MIX_AIC"}
# The API call that the queue's thread makes, from the end of the framework's operator.
CALL_DELAY_NS, CALL_NS = 2 * NESTING_NS, 8_000


def write_raw(timeline: Timeline, folder: Path, on_capture: Callable[[], None] = lambda: None) -> dict[int, Path]:
    """Returns each captured rank's folder."""
    if timeline.job.graph:
        raise InvalidInputError("a replayed graph can be written as a text export only, not as raw files")
    return write_captures(timeline, folder, write_rank, on_capture)


def contexts(op: CommunicationOp) -> list[Span]:
    """The op's tasks, then its closing handshake, which no host record describes."""
    tasks = [Span(task.start_ns, task.end_ns) for task in op.tasks]
    return [*tasks, Span(max(task.end_ns for task in tasks), op.span.end_ns)]


class Recorder:
    """Records kernels and ops on both the host and the device. Each stream's must come in order."""

    def __init__(self, folder: ProfFolder, thread: int) -> None:
        self.folder, self.host, self.device = folder, HostRecords(folder, thread), DeviceRecords(folder)

    def kernel(self, run: KernelRun, stream: int = COMPUTE_STREAM) -> TaskId:
        kernel = run.kernel
        stamp_ns = self._launch(kernel.api, kernel.name, run.launch).start_ns
        self.host.describe_kernel(kernel, stamp_ns)
        task = self._queue(stream, TASK_TYPES[kernel.core], stamp_ns, run.span)
        self.device.run(task, run.span, [run.span] if kernel.core is Core.MIXED else [])
        if self.folder.level:
            self.device.count(task, kernel.core, run.span)
        return task

    def op(self, op: CommunicationOp, stream: int) -> TaskId:
        """As on real hardware, one FFTS+ task runs all of an op's tasks, each in a context of its own."""
        name = f"hcom_{op.type}_"
        call = self._launch(OP_CALLS[op.type][1], name, op.launch)
        self.host.call(HCCL, "master", call, name)
        self.host.describe_op(op, call.start_ns)
        task = self._queue(stream, "FFTS_PLUS", call.start_ns, op.span)
        self.device.run(task, op.span, contexts(op))
        return task

    def _launch(self, api: str, name: str, operator: Span) -> Span:
        """Returns a span inside the launch."""
        call = Span(operator.end_ns + CALL_DELAY_NS, operator.end_ns + CALL_DELAY_NS + CALL_NS)
        self.host.call(ACL, api, call)
        self.host.call(NODE, "launch", inside(call, 1), name)
        return inside(call, 2)

    def _queue(self, stream: int, task_type: str, time_ns: int, run: Span) -> TaskId:
        task = self.host.queue(stream, task_type, time_ns)
        if self.host.has_just_wrapped(stream):
            self.device.flip(stream, run.start_ns - 2 * FRAME_NS)
        return task


def write_rank(job: Job, seen: RankTimeline, capture: Path, slice_bytes: int = SLICE_BYTES) -> None:
    lanes, folder = Lanes(seen), ProfFolder(seen.rank, job.level, seen.span.start_ns, slice_bytes)
    recorder, framework = Recorder(folder, lanes.queue_thread), FrameworkRecords(folder, lanes.queue_thread)
    recorder.device.frequency(seen.span.start_ns, CORE_MHZ)
    for step, span in seen.steps.items() if job.step_markers else ():
        framework.operator(f"ProfilerStep#{step}", span)
    runs: list[KernelRun | CommunicationOp] = [*seen.kernels, *seen.ops]
    for run in sorted(runs, key=lambda run: run.launch):
        if isinstance(run, KernelRun):
            framework.launch(run.kernel.operator, run.kernel.api, run.launch)
            recorder.kernel(run)
        else:
            framework.launch(*OP_CALLS[run.type], run.launch)
            recorder.op(run, lanes.group_streams[run.group.role])
    recorder.host.thread = process_id(seen.rank)
    for host_span in seen.host_spans:
        framework.activity(host_span)
        if host_span.action is Action.SYNCHRONIZE:
            recorder.host.call(ACL, "aclrtSynchronizeStream", inside(host_span.span, 2))
    folder.write(capture, seen.span.end_ns)
    framework.write(capture)
