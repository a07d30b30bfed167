"""A trace, in one file or in slices, from an Ascend profiler or from Kineto."""

from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from npuscope.captures.kinds import FileKind
from npuscope.errors import InvalidInputError
from npuscope.tables.communication import COMM_OPS, COMM_TASKS
from npuscope.tables.device import DEVICE_TASKS, FREQUENCIES, KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.job import GROUPS, RANKS
from npuscope_parser.memory import release_memory
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.trace import ascend, kineto
from npuscope_parser.readers.trace.envelope import open_envelope
from npuscope_parser.readers.trace.events import DAMAGED, Batches, read_events

_CUT = "is cut short; its whole events are used, but any kernels, host calls and waits after the cut are unknown"
_DAMAGED = "has events without a name, start or duration; they ({:,}) are left out"


def read(source: Source) -> Reading:
    batches: Batches = defaultdict(list)
    cuts: list[tuple[Path, str]] = []
    has_holes = False
    for path in source.paths:
        envelope = open_envelope(path)
        is_kineto = kineto.wrote(envelope)
        dialect = kineto.DIALECT if is_kineto else ascend.DIALECT
        read_events(envelope, dialect, source.threads, batches)
        has_holes |= envelope.ends_in_event
        if envelope.is_cut:
            cuts.append((path, _CUT))
    if not batches:
        raise InvalidInputError("it holds no event that a profiler writes")
    events = {}
    for sort in list(batches):
        events[sort] = pa.Table.from_batches(batches.pop(sort)).combine_chunks()
        release_memory()
    reading = kineto.interpret(events, envelope.header, source) if is_kineto else ascend.interpret(events, source)
    problems = [*cuts, *reading.problems]
    if damaged_count := len(events[DAMAGED]):
        problems.append((source.paths[0], _DAMAGED.format(damaged_count)))
    return Reading(
        reading.tables, problems, reading.facts, is_partial=bool(cuts), has_holes=has_holes or reading.has_holes
    )


READER = Reader(
    FileKind.TRACE,
    (HOST_SPANS, LAUNCHES, KERNELS, DEVICE_TASKS, COMM_OPS, COMM_TASKS, FREQUENCIES, RANKS, GROUPS),
    precedence=30,
    read=read,
)
