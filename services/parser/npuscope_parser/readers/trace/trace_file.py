"""A trace, in one file or in slices, from an Ascend profiler or from Kineto."""

from collections import defaultdict
from pathlib import Path

import pyarrow as pa

from npuscope.captures.kinds import FileKind
from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS, COMM_TASKS
from npuscope.tables.device import DEVICE_TASKS, FREQUENCIES, KERNELS
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.job import GROUPS, RANKS
from npuscope.tables.steps import ALL_REDUCES, ITERATIONS
from npuscope.translation import Phrase
from npuscope_parser.memory import release_memory
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.trace import ascend, kineto
from npuscope_parser.readers.trace.damage import Loss
from npuscope_parser.readers.trace.envelope import open_envelope
from npuscope_parser.readers.trace.events import DAMAGED, Batches, read_events


def read(source: Source) -> Reading:
    batches: Batches = defaultdict(list)
    problems: list[tuple[Path, Phrase]] = []
    losses: list[Loss] = []
    ends_in_event = False
    for path in source.paths:
        envelope = open_envelope(path)
        is_kineto = kineto.wrote(envelope)
        dialect = kineto.DIALECT if is_kineto else ascend.dialect_of(envelope)
        if lost := read_events(envelope, dialect, source.threads, batches):
            problems.append((path, phrase("malformed_trace", offset=lost[0].offset, count=len(lost))))
            losses += lost
        ends_in_event |= envelope.ends_in_event
        if envelope.is_cut:
            problems.append((path, phrase("cut_trace")))
    if not batches:
        raise InvalidInputError(phrase("foreign_events"))
    is_partial = bool(problems)
    events = {}
    for sort in list(batches):
        events[sort] = pa.Table.from_batches(batches.pop(sort)).combine_chunks()
        release_memory()
    if is_kineto:
        reading = kineto.interpret(events, losses, envelope.header, source)
    else:
        reading = ascend.interpret(events, losses, source)
    problems += reading.problems
    if damaged_count := len(events[DAMAGED]):
        problems.append((source.paths[0], phrase("damaged_events", count=damaged_count)))
    return Reading(reading.tables, problems, reading.facts, is_partial, has_holes=ends_in_event or reading.has_holes)


READER = Reader(
    FileKind.TRACE,
    (
        HOST_SPANS,
        LAUNCHES,
        KERNELS,
        DEVICE_TASKS,
        COMM_OPS,
        COMM_TASKS,
        FREQUENCIES,
        RANKS,
        GROUPS,
        ITERATIONS,
        ALL_REDUCES,
    ),
    precedence=30,
    read=read,
)
