"""torch_npu's FRAMEWORK files."""

import struct
from collections import defaultdict
from itertools import count
from pathlib import Path

from npuscope_simulator.captures import process_id
from npuscope_simulator.model.program import Action
from npuscope_simulator.raw.prof import ProfFolder
from npuscope_simulator.records import HostSpan, Span
from npuscope_simulator.text.host_events import (
    DATALOADER_FILE,
    DATALOADER_OPERATOR,
    ENQUEUE_LEAD_NS,
    FETCH_FRAMES,
    LAUNCH_FRAME,
    NESTING_NS,
    PREPARE_FRAME,
    STALL_FRAME,
    inside,
)

OP, MARK, FRAME_NAME = 1, 2, 4
OP_NAME, MARK_NAME, FRAME_TEXT = 2, 1, 1
ENQUEUE_START, DEQUEUE_START = 0, 2
CALL, RETURN = 0, 1
ENQUEUE_NS, DEQUEUE_NS = 1_500, 10_000


def framed(record_type: int, value: bytes) -> bytes:
    return struct.pack("<HI", record_type, len(value)) + value


class FrameworkRecords:
    def __init__(self, folder: ProfFolder, queue_thread: int) -> None:
        self._tick, self._process, self._queue_thread = folder.host_tick, process_id(folder.rank), queue_thread
        self._files: dict[str, bytearray] = defaultdict(bytearray)
        self._frame_keys: dict[str, int] = {}
        self._correlations = count(1)

    def operator(self, name: str, span: Span) -> None:
        fixed = struct.pack("<3q4Q2B", *map(self._tick, span), -1, *[self._process] * 3, 0, 0, 0)
        self._files["op_range"] += framed(OP, fixed + framed(OP_NAME, name.encode()))

    def launch(self, operator: str, api: str, span: Span) -> None:
        """A framework operator, and its way through the task queue."""
        self._frame(LAUNCH_FRAME, span)
        self.operator(operator, span)
        correlation = next(self._correlations)
        for category, thread, start_ns, duration_ns in (
            (ENQUEUE_START, self._process, span.end_ns - ENQUEUE_LEAD_NS, ENQUEUE_NS),
            (DEQUEUE_START, self._queue_thread, span.end_ns + NESTING_NS, DEQUEUE_NS),
        ):
            for is_end, time_ns in enumerate((start_ns, start_ns + duration_ns)):
                fixed = struct.pack("<q4Q", self._tick(time_ns), category + is_end, correlation, thread, self._process)
                self._files["op_mark"] += framed(MARK, fixed + framed(MARK_NAME, api.encode()))

    def activity(self, host: HostSpan) -> None:
        span = host.span
        match host.action:
            case Action.FETCH:
                self._frame(f"{DATALOADER_FILE}(625): __next__", span)
                self.operator(DATALOADER_OPERATOR, inside(span, 1))
                for depth, frame in enumerate(FETCH_FRAMES, start=2):
                    self._frame(DATALOADER_FILE + frame, inside(span, depth))
            case Action.COLLECT_GARBAGE:
                self._files["gc_record"] += struct.pack("<3Q", self._process, *map(self._tick, span))
            case Action.STALL:
                self._frame(STALL_FRAME, span)
            case Action.PREPARE_INPUTS:
                self._frame(PREPARE_FRAME, span)
            case Action.SYNCHRONIZE:
                self.operator("aten::item", span)
                self.operator("aten::_local_scalar_dense", inside(span, 1))

    def write(self, capture: Path) -> None:
        (capture / "FRAMEWORK").mkdir()
        for name, content in self._files.items():
            (capture / "FRAMEWORK" / f"torch.{name}").write_bytes(content)

    def _frame(self, name: str, span: Span) -> None:
        if name not in self._frame_keys:
            self._frame_keys[name] = len(self._frame_keys) + 1
            named = struct.pack("<Q", self._frame_keys[name]) + framed(FRAME_TEXT, name.encode())
            self._files["python_tracer_hash"] += framed(FRAME_NAME, named)
        for event, time_ns in zip((CALL, RETURN), span, strict=True):
            place = self._tick(time_ns), self._process, self._process
            self._files["python_tracer_func"] += struct.pack("<4QB", *place, self._frame_keys[name], event)
