"""The processes and threads of a trace, and the metadata events that name them."""

import json
from collections.abc import Iterator

from npuscope_simulator.captures import process_id
from npuscope_simulator.job import DEVICES_PER_HOST
from npuscope_simulator.model.network import Role
from npuscope_simulator.records import RankTimeline
from npuscope_simulator.text.naming import COMPUTE_STREAM

OVERLAP_LANES = ("Computing", "Communication", "Communication(Not Overlapped)", "Free")


class Lanes:
    def __init__(self, seen: RankTimeline) -> None:
        self._device = seen.rank % DEVICES_PER_HOST
        self.python = process_id(seen.rank)  # also the main thread's id
        self.queue_thread = self.python + 1000
        self.gc, self.cann, self.hardware = self._pid(1), self._pid(7), self._pid(13)
        self.frequency, self.hccl, self.hbm = self._pid(14), self._pid(15), self._pid(17)
        self.accelerators, self.qos, self.overlap = self._pid(21), self._pid(22), self._pid(23)
        self._plane_counts: dict[Role, int] = {}
        for op in seen.ops:
            self._plane_counts[op.group.role] = max(self._plane_counts.get(op.group.role, 0), op.tasks[-1].plane + 1)
        self.group_threads: dict[Role, int] = {}  # a group's planes follow its own lane
        self.group_streams: dict[Role, int] = {}
        next_thread = 0
        for index, (role, planes) in enumerate(self._plane_counts.items()):
            self.group_threads[role] = next_thread
            self.group_streams[role] = COMPUTE_STREAM + 2 + index
            next_thread += planes + 1

    def _pid(self, sort_index: int) -> int:
        return self.python << 10 | sort_index << 5 | self._device

    def metadata(self, level: int, has_gc: bool) -> Iterator[str]:
        host_threads = {thread: f"Thread {thread}" for thread in (self.python, self.queue_thread)}
        streams = {stream: f"Stream {stream}" for stream in (COMPUTE_STREAM, *self.group_streams.values())}
        yield from self._process(self.python, "Python", "CPU", host_threads)
        if has_gc:
            yield from self._process(self.gc, "Python GC", "CPU", {self.python: "Python GC"})
        if level:
            yield from self._process(self.cann, "CANN", "CPU", host_threads)
        yield from self._process(self.hardware, "Ascend Hardware", "NPU", streams)
        yield from self._process(self.hccl, "HCCL", "NPU", self._hccl_threads(level))
        yield from self._process(self.overlap, "Overlap Analysis", "NPU", dict(enumerate(OVERLAP_LANES)))
        counters = {self.frequency: "AI Core Freq", self.hbm: "HBM", self.accelerators: "Acc PMU", self.qos: "QoS"}
        for pid, name in counters.items():
            yield from self._process(pid, name, "NPU", {})

    def _hccl_threads(self, level: int) -> dict[int, str]:
        threads = {}
        for index, (role, thread) in enumerate(self.group_threads.items()):
            threads[thread] = f"Group {index} Communication"
            if level:
                threads |= {thread + plane + 1: f"Plane {plane}" for plane in range(self._plane_counts[role])}
        return threads

    def _process(self, pid: int, name: str, label: str, threads: dict[int, str]) -> Iterator[str]:
        yield _metadata("process_name", pid, 0, name=name)
        yield _metadata("process_labels", pid, 0, labels=label)
        yield _metadata("process_sort_index", pid, 0, sort_index=0 if pid == self.python else pid >> 5 & 31)
        for thread, thread_name in threads.items():
            yield _metadata("thread_name", pid, thread, name=thread_name)
            yield _metadata("thread_sort_index", pid, thread, sort_index=thread)


def _metadata(kind: str, pid: int, thread: int, **arguments: str | int) -> str:
    return json.dumps({"name": kind, "pid": pid, "tid": thread, "args": arguments, "ph": "M"})
