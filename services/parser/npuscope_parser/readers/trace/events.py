"""Streams a trace, and keeps only the events and columns that the tables need."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from duckdb.func import PythonUDFType
from duckdb.sqltypes import INTEGER, VARCHAR

from npuscope import engine
from npuscope_parser.columns import take
from npuscope_parser.readers.trace.damage import Loss, salvage
from npuscope_parser.readers.trace.envelope import Envelope
from npuscope_parser.readers.trace.pieces import array_text, split
from npuscope_parser.readers.values import microseconds_to_ns

TIMED = ("start_ns", "duration_ns", "name")
# The sort of an event that lacks its name, start or duration.
DAMAGED = "damaged"
Events = Mapping[str, pa.Table]
Batches = defaultdict[str, list[pa.RecordBatch]]
_SortedBatches = list[tuple[str, pa.RecordBatch]]

_BATCH_ROWS = 65_536
# Text that hardly repeats.
_DISTINCT = ("id", "label")
# Each holds a piece in memory.
_MOST_THREADS = 8
# Microseconds that fit 64 bits as nanoseconds.
_TIME = r"^-?([0-8]?\d{1,15}(\.\d{0,18})?|[1-8](\.\d{1,18})?[eE]\+?(\d|1[0-5]))$"


@dataclass(frozen=True)
class Dialect:
    """How one profiler's events are sorted."""

    # The SQL type of each key that is read, nested as in an event. A value of another type counts as null.
    shape: Mapping[str, Any]
    # Reads `events`, and gives each one's `sort`, `name`, `task_type`, its `ts` as text, and any other columns. Arrow
    # turns that text into nanoseconds in half the time that DuckDB's DECIMAL takes.
    query: str
    # The columns kept for each sort, beside `damaged`. `start_ns` is `ts`.
    sorts: Mapping[str, Sequence[str]]
    _idle_readers: list[_PieceReader] = field(default_factory=list, init=False)

    @contextmanager
    def reader(self) -> Iterator[_PieceReader]:
        """One that no other thread is using."""
        try:
            reader = self._idle_readers.pop()
        except IndexError:
            reader = _PieceReader(self)
        yield reader
        self._idle_readers.append(reader)


class _PieceReader:
    """The query fetches its text through a function, as DuckDB plans anew for each file or parameter."""

    def __init__(self, dialect: Dialect) -> None:
        # The function must not refer to this object, or the database would keep both alive for ever.
        self._texts = texts = list[pa.Array]()
        self._database = engine.connect(threads=1)
        self._database.create_function(
            "piece", lambda _: texts.pop(), [INTEGER], VARCHAR, type=PythonUDFType.ARROW, side_effects=True
        )
        events = f"SELECT unnest(json_transform(piece(0), '{json.dumps([dialect.shape])}'), max_depth := 2)"
        self._database.execute(
            f"CREATE VIEW events AS {events}; SET enable_optimizer = false; PREPARE sorted AS {dialect.query}"
        )

    def read(self, text: pa.Array) -> pa.RecordBatchReader:
        self._texts.append(text)
        return self._database.sql("EXECUTE sorted").to_arrow_reader(_BATCH_ROWS)


def read_events(envelope: Envelope, dialect: Dialect, threads: int, kept: Batches) -> list[Loss]:
    """Adds the file's events to `kept`. Text is dictionary-encoded, so they take a small share of the file's size."""
    pieces, read = split(envelope), partial(_read_piece, envelope, dialect)
    threads = min(threads, len(pieces), _MOST_THREADS)
    losses = []
    with ThreadPoolExecutor(threads) as pool:
        for batches, piece_losses in pool.map(read, pieces) if threads > 1 else map(read, pieces):
            losses += piece_losses
            for sort, batch in batches:
                kept[sort].append(batch)
    return losses


def _read_piece(envelope: Envelope, dialect: Dialect, piece: range) -> tuple[_SortedBatches, list[Loss]]:
    text = array_text(envelope, piece)
    try:
        return _read_text(text, dialect), []
    # DuckDB's message quotes the input, which need not be UTF-8.
    except duckdb.InvalidInputException, UnicodeDecodeError:
        whole_events, losses = salvage(text.buffers()[-1].to_pybytes()[1:-1], piece.start)
    return _read_text(pa.array([f"[{','.join(whole_events)}]"]), dialect), losses


def _read_text(text: pa.Array, dialect: Dialect) -> _SortedBatches:
    with dialect.reader() as reader, engine.interruptible():
        return [part for batch in reader.read(text) for part in _sort_batch(batch, dialect)]


def _sort_batch(batch: pa.RecordBatch, dialect: Dialect) -> Iterator[tuple[str, pa.RecordBatch]]:
    sorts = {**dialect.sorts, DAMAGED: ("start_ns", "name", "task_type")}
    place = pc.index_in(batch["sort"], pa.array(list(sorts), pa.string())).to_numpy()
    try:
        starts = microseconds_to_ns(batch["ts"])
    except pa.ArrowInvalid:
        is_time = pc.fill_null(pc.match_substring_regex(batch["ts"], _TIME), True)
        starts = microseconds_to_ns(pc.if_else(is_time, batch["ts"], None))
        place = np.where(is_time, place, list(sorts).index(DAMAGED))
    timed = batch.append_column("start_ns", starts)
    for index, (sort, names) in enumerate(sorts.items()):
        rows = take(timed.select(names), (place == index).nonzero()[0])
        yield sort, pa.record_batch([_compact(rows[name], name) for name in names], names)


def _compact(column: pa.Array, name: str) -> pa.Array:
    return column.dictionary_encode() if pa.types.is_string(column.type) and name not in _DISTINCT else column
