"""Tells from a job's logs and captures how far an order has come and, when it stalls, the likely reason."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from npuscope.v1.nodes_pb2 import CaptureOrder, NodeProgress
from npuscope_collector.watching.job_logs import JobLogs

# torch_npu's log messages.
_CONFIG_LOADED = "Dynamic profiler process load json success"
_CONFIG_READ = "Start step will be set to"
_START_STEP_REFUSED = re.compile(r"start[ _]step.*reset|Start step will be set to 0\b", re.IGNORECASE)
_STARTED, _STOPPED = "Start Dynamic Profiler at", "Stop Dynamic Profiler at"
# Logged once, at step 11, with the time that the step took.
_POLL_INTERVAL = re.compile(r"interval time change to ([0-9]{1,6})s")
# A log's times and its file's may differ by this much.
_CLOCK_SLACK_NS = 500_000_000
# An export makes its folder within seconds, but a wrong guess here ends the order.
_EXPORT_BEGINS_WITHIN_S = 30

_FATAL = (NodeProgress.TROUBLE_JOB_ENDED, NodeProgress.TROUBLE_START_STEP_NEEDED, NodeProgress.TROUBLE_NOT_EXPORTED)
_ADVICE = {
    NodeProgress.TROUBLE_JOB_ENDED: "the job has ended",
    NodeProgress.TROUBLE_SHARED_MEMORY: (
        "torch_npu's shared memory, /dev/shm/DynamicProfileNpuShm*, is shared with another job or was left by a killed "
        "one, so an order would reach the wrong job or none; give each job its own /dev/shm, and remove such leftovers"
    ),
    NodeProgress.TROUBLE_START_STEP_NEEDED: (
        "the job's torch_npu is older than 7.2.0 and cannot start at the next step; give --start-step a step to come"
    ),
    NodeProgress.TROUBLE_START_STEP_AWAITED: (
        "the job has read the order and has not reached the start step; if it is past that step, it records nothing"
    ),
    NodeProgress.TROUBLE_NO_OPTIMIZER_STEPS: (
        "the job has made few optimizer steps or none; it may still be starting, or have no torch.optim optimizer, "
        "in which case it must call torch_npu.profiler.dynamic_profile.step() itself"
    ),
    NodeProgress.TROUBLE_NOT_STEPPING: (
        "the job has made no optimizer step since the order; it may be evaluating, saving a checkpoint, or stuck"
    ),
    NodeProgress.TROUBLE_NOT_READ: (
        "no log shows that the job has read the order; it may have ended, have no torch.optim optimizer, share "
        "/dev/shm with another job, or run a torch_npu before 7.2.0, which needs --start-step"
    ),
    NodeProgress.TROUBLE_CAPTURES_NOT_FOUND: (
        "the job has recorded, but not into the watched folder; check that it can write there, and --job-capture-dir"
    ),
    NodeProgress.TROUBLE_NOT_EXPORTED: (
        "the job has recorded but began no export, which torch_npu refuses in a daemon process; order again with --raw"
    ),
}


@dataclass(frozen=True)
class Evidence:
    logs: JobLogs
    # Where the collector sees the job's captures.
    capture_dir: Path
    # How long the order has been at its stage, and how long that may take a job with short steps.
    waited_s: float
    patience_s: float


def fail(progress: NodeProgress, trouble: NodeProgress.Trouble.ValueType, message: str = "") -> None:
    progress.state, progress.trouble, progress.message = NodeProgress.STATE_FAILED, trouble, message or advice(trouble)


def advice(trouble: NodeProgress.Trouble.ValueType) -> str:
    return _ADVICE.get(trouble, "")


def update_progress(order: CaptureOrder, progress: NodeProgress, evidence: Evidence) -> None:
    """For an order that has been passed on."""
    since_ns, stage = progress.passed_on_ns - _CLOCK_SLACK_NS, progress.state
    # By rank, what it has logged since the order.
    recent = [log.text(since_ns) for log in evidence.logs.ranks]
    _update_stage(progress, recent)
    is_overdue = progress.state == stage and evidence.waited_s > evidence.patience_s
    trouble = NodeProgress.TROUBLE_UNSPECIFIED
    if progress.state == NodeProgress.STATE_RECORDED:
        trouble = _export_trouble(order, since_ns, evidence) if is_overdue else trouble
    elif evidence.logs.has_ended:
        trouble = NodeProgress.TROUBLE_JOB_ENDED
    elif progress.state == NodeProgress.STATE_ACCEPTED or any(map(_START_STEP_REFUSED.search, recent)):
        trouble = _start_trouble(order, recent, is_overdue)
    elif progress.state == NodeProgress.STATE_PASSED_ON and is_overdue:
        trouble = _reading_trouble(since_ns, evidence)
    progress.trouble, progress.message = trouble, advice(trouble)
    if trouble in _FATAL:
        fail(progress, trouble)


def _update_stage(progress: NodeProgress, recent: list[str]) -> None:
    """A capture that the user began before the order may end after it, so only a stop after a start counts."""
    after_start = [text.partition(_STARTED)[2] for text in recent if _STARTED in text]
    progress.rank_count = max(progress.rank_count, len(after_start))
    if after_start:
        has_stopped = all(_STOPPED in text for text in after_start)
        progress.state = NodeProgress.STATE_RECORDED if has_stopped else NodeProgress.STATE_RECORDING
    elif any(_CONFIG_READ in text for text in recent):
        progress.state = NodeProgress.STATE_ACCEPTED


def _reading_trouble(since_ns: int, evidence: Evidence) -> NodeProgress.Trouble.ValueType:
    step_s = max((int(found) for log in evidence.logs.ranks for found in _POLL_INTERVAL.findall(log.text())), default=0)
    # The monitor takes up to a step to see the order, and the ranks another.
    if evidence.waited_s < evidence.patience_s + 2 * step_s:
        return NodeProgress.TROUBLE_UNSPECIFIED
    if not any(_CONFIG_LOADED in log.text(since_ns) for log in evidence.logs.monitors):
        return NodeProgress.TROUBLE_NOT_READ
    return NodeProgress.TROUBLE_NOT_STEPPING if step_s else NodeProgress.TROUBLE_NO_OPTIMIZER_STEPS


def _start_trouble(order: CaptureOrder, recent: list[str], is_overdue: bool) -> NodeProgress.Trouble.ValueType:
    if not order.HasField("start_step"):
        is_refused = any(map(_START_STEP_REFUSED.search, recent))
        return NodeProgress.TROUBLE_START_STEP_NEEDED if is_refused else NodeProgress.TROUBLE_UNSPECIFIED
    return NodeProgress.TROUBLE_START_STEP_AWAITED if is_overdue else NodeProgress.TROUBLE_UNSPECIFIED


def _export_trouble(order: CaptureOrder, since_ns: int, evidence: Evidence) -> NodeProgress.Trouble.ValueType:
    captures = []
    with suppress(OSError):
        captures = [path for path in evidence.capture_dir.glob("*_ascend_pt") if path.lstat().st_mtime_ns >= since_ns]
    if not captures:
        return NodeProgress.TROUBLE_CAPTURES_NOT_FOUND
    is_exporting = any((capture / "ASCEND_PROFILER_OUTPUT").is_dir() for capture in captures)
    if order.raw or is_exporting or evidence.waited_s < _EXPORT_BEGINS_WITHIN_S:
        return NodeProgress.TROUBLE_UNSPECIFIED
    return NodeProgress.TROUBLE_NOT_EXPORTED
