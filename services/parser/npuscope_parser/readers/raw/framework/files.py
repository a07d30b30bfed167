"""Reads a FRAMEWORK folder, and traces launches back through its task queue."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase, reason_of
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.schema import Table
from npuscope_parser.readers.raw.arrays import NO_ROW, Array, enclosing, pick
from npuscope_parser.readers.raw.files.folder import Problems
from npuscope_parser.readers.raw.framework import spans
from npuscope_parser.readers.raw.framework.clock import Timing
from npuscope_parser.readers.raw.framework.memory import read_memory


@dataclass
class Framework:
    spans: list[pa.Table] = field(default_factory=list)
    memory: dict[Table, pa.Table] = field(default_factory=dict)
    # The enqueues, the dequeues, and the row of each dequeue's enqueue.
    queue: tuple[pa.Table, pa.Table, Array] | None = None

    def origins(self, thread: Array, time_ns: Array) -> tuple[Array, Array]:
        """The thread and moment at which the framework asked for each launch. A queue's own thread makes them later."""
        if self.queue is None:
            return thread, time_ns
        enqueues, dequeues, enqueue_of_dequeue = self.queue
        row = pick(enqueue_of_dequeue, enclosing(spans.spans_of(dequeues), thread, time_ns))
        asked, is_direct = spans.spans_of(enqueues), row == NO_ROW
        return np.where(is_direct, thread, pick(asked.thread, row)), np.where(
            is_direct, time_ns, pick(asked.start, row)
        )


def read_framework(paths: Sequence[Path], timing: Timing, problems: Problems) -> Framework:
    files = {path.name.removeprefix("torch."): path for path in paths}
    found, ops = Framework(), HOST_SPANS.empty()
    if path := files.get("op_range"):
        with _alone(path, problems):
            ops = spans.read_ops(path, timing, problems)
            found.spans.append(ops)
    if path := files.get("op_mark"):
        with _alone(path, problems):
            found.queue = spans.read_queue(path, timing, problems)
            found.spans += found.queue[:2]
    if path := files.get("gc_record"):
        found.spans.append(spans.read_collections(path, timing, problems))
    if (path := files.get("python_tracer_func")) and (names := files.get("python_tracer_hash")):
        with _alone(names, problems):
            found.spans.append(spans.read_frames(path, names, timing, problems))
    if path := files.get("memory_usage"):
        with _alone(path, problems):
            found.memory = read_memory(path, ops, timing, problems)
    if found.spans or found.memory:
        problems.unproven.add("FRAMEWORK")
    return found


@contextmanager
def _alone(path: Path, problems: Problems) -> Iterator[None]:
    """One unreadable file does not cost the others."""
    try:
        yield
    except InvalidInputError as error:
        problems.add(path, phrase("file_left_out", reason=reason_of(error)))
