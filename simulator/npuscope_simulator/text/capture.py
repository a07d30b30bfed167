"""A capture's ASCEND_PROFILER_OUTPUT folder."""

import json
from collections.abc import Callable
from pathlib import Path

from npuscope_simulator.captures import write_captures
from npuscope_simulator.job import Job
from npuscope_simulator.records import RankTimeline
from npuscope_simulator.text import tables
from npuscope_simulator.text.communication import communication, communication_matrix
from npuscope_simulator.text.trace import trace_view
from npuscope_simulator.timeline import Timeline


def write_text(timeline: Timeline, folder: Path, on_capture: Callable[[], None] = lambda: None) -> dict[int, Path]:
    """Returns each captured rank's folder."""
    return write_captures(timeline, folder, _write_export, on_capture)


def _write_export(job: Job, seen: RankTimeline, capture: Path) -> None:
    files = {
        "step_trace_time.csv": tables.step_trace_time(job, seen),
        "kernel_details.csv": tables.kernel_details(job, seen),
        "trace_view.json": trace_view(job, seen),
    }
    if job.level:
        files["op_statistic.csv"] = tables.op_statistic(seen)
    if job.level and seen.ops:
        files["communication.json"] = json.dumps(communication(job, seen))
        files["communication_matrix.json"] = json.dumps(communication_matrix(job, seen))
    output = capture / "ASCEND_PROFILER_OUTPUT"
    output.mkdir()
    for name, text in files.items():
        (output / name).write_bytes(text.encode())
