"""The device's task log, counters, flips and clock."""

import struct
from collections import Counter
from collections.abc import Sequence

from npuscope_simulator.model.kernels import Core
from npuscope_simulator.raw.host import TaskId
from npuscope_simulator.raw.prof import ProfFolder
from npuscope_simulator.records import Span
from npuscope_simulator.text.tables import (
    BUSY_SHARE,
    CORE_MHZ,
    CUBE_CORES,
    CUBE_RATIOS,
    VECTOR_CORES,
    VECTOR_RATIOS,
)

MAGIC = 0x6BD3
TASK_START, SUBTASK_START, TASK_COUNTERS, BLOCK_COUNTERS = 0, 34, 40, 41
FLIP = 14
MIXED_SUBTASK = 6
UNITS = {Core.CUBE: 0, Core.VECTOR: 1, Core.MIXED: 4}
# By which a task outlasts its subtasks on each side.
FRAME_NS = 1_000

LOG = struct.Struct("<4HQ2xH44x")
COUNTERS = struct.Struct("<4H8x3H10xQ8x8Q2Q")
TRACK_HEADER = struct.Struct("<2BH4xQ")


class DeviceRecords:
    def __init__(self, folder: ProfFolder) -> None:
        self._folder = folder
        self._written: Counter[str] = Counter()

    def run(self, task: TaskId, span: Span, subtasks: Sequence[Span] = ()) -> None:
        frame_ns = FRAME_NS if subtasks else 0
        self._log(TASK_START, task, span.start_ns - frame_ns)
        for context, subtask in enumerate(subtasks):
            self._log(SUBTASK_START, task, subtask.start_ns, context)
            self._log(SUBTASK_START + 1, task, subtask.end_ns, context)
        self._log(TASK_START + 1, task, span.end_ns + frame_ns)

    def count(self, task: TaskId, core: Core, span: Span) -> None:
        """The ratios become counts in the order of the folder's event lists."""
        core_cycles = span.duration_ns * BUSY_SHARE * CORE_MHZ / 1000
        if core in VECTOR_RATIOS:
            vec, scalar, mte2, mte3 = VECTOR_RATIOS[core]
            ratios = (vec, 0, scalar, 0, mte2, mte3, 0, 0)
            if core is Core.VECTOR:
                self._counters(TASK_COUNTERS, task, core, span, core_cycles * VECTOR_CORES, ratios)
            for _ in range(VECTOR_CORES if core is Core.MIXED else 0):
                self._counters(BLOCK_COUNTERS, task, core, span, core_cycles, ratios)
        if core in CUBE_RATIOS:
            mac, *others = CUBE_RATIOS[core]
            self._counters(TASK_COUNTERS, task, core, span, core_cycles * CUBE_CORES, (mac, 0, *others, 0, 0))

    def flip(self, stream: int, time_ns: int) -> None:
        self._written["flips"] += 1
        self.track(FLIP, time_ns, struct.pack("<2H", stream, self._written["flips"]))

    def track(self, kind: int, time_ns: int, body: bytes) -> None:
        record = TRACK_HEADER.pack(1, kind, 40, self._folder.device_tick(time_ns)) + body
        self._folder.add_to_device("ts_track", record.ljust(40, b"\0"))

    def frequency(self, time_ns: int, mhz: int) -> None:
        record = struct.pack("<2IQI", 1, 0, self._folder.device_tick(time_ns), mhz)
        self._folder.add_to_device("lpmInfoConv", record.ljust(888, b"\0"))

    def _log(self, kind: int, task: TaskId, time_ns: int, context: int = 0) -> None:
        record = LOG.pack(self._head("log", kind), MAGIC, *task, self._folder.device_tick(time_ns), context)
        self._folder.add_to_device("stars_soc", record)

    def _counters(
        self, kind: int, task: TaskId, core: Core, span: Span, cycles: float, ratios: Sequence[float]
    ) -> None:
        unit = (MIXED_SUBTASK if core is Core.MIXED else 0, 0, UNITS[core] << 13 | (kind == BLOCK_COUNTERS))
        counts = (round(cycles * share) for share in (1, *ratios))
        ticks = map(self._folder.device_tick, span)
        record = COUNTERS.pack(self._head("counters", kind), MAGIC, *task, *unit, *counts, *ticks)
        self._folder.add_to_device("ffts_profile", record)

    def _head(self, stream: str, kind: int) -> int:
        self._written[stream] += 1
        return kind | self._written[stream] % 16 << 6
