"""Cuts a trace's events into pieces, which are read one at a time or on several threads.

A cut anywhere but between two events would leave a piece that is not valid JSON, so it cannot change a result unseen.
"""

import re
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from npuscope.errors import LimitError
from npuscope.problems.phrases import phrase
from npuscope_parser.readers.trace.envelope import MOST_EVENT_BYTES, Envelope, decode_object

PIECE_BYTES = 2 * 2**20

# The last holds the rest of one event and all of the next.
_WINDOWS = (2**13, 2**18, 2 * MOST_EVENT_BYTES)
# Each value could be an event, which costs memory for all its columns.
_MOST_VALUES = 2**21
_MOST_EVENT_VALUES = 100_000
# Each can cost a pass over the whole window.
_MOST_FAILURES = 200
_BETWEEN_OBJECTS = re.compile(r"\}(\s*,\s*)\{")


def split(envelope: Envelope) -> list[range]:
    """Ranges of bytes that together hold every event."""
    pieces, start, stop = [], envelope.events.start, envelope.events.stop
    offset = start + PIECE_BYTES
    with envelope.path.open("rb") as file:
        while offset + PIECE_BYTES // 2 < stop:
            if comma := _next_comma(file, range(offset, stop)):
                pieces.append(range(start, comma.start))
                start = offset = comma.stop
            elif offset - start >= PIECE_BYTES + MOST_EVENT_BYTES:
                raise _too_large(range(start, offset))
            offset += PIECE_BYTES
    return [*pieces, range(start, stop)]


def _next_comma(file: BinaryIO, rest: range) -> range | None:
    for size in _WINDOWS:
        file.seek(rest.start)
        if comma := _comma_before_event(file.read(min(size, len(rest))).decode("latin-1")):
            return range(rest.start + comma.start, rest.start + comma.stop)
    return None


def _comma_before_event(text: str) -> range | None:
    position, failure_count = 0, 0
    for _ in range(_MOST_EVENT_VALUES):
        if failure_count > _MOST_FAILURES or not (match := _BETWEEN_OBJECTS.search(text, position)):
            break
        try:
            end, is_event = decode_object(text, match.end(1))
        except RecursionError:
            end, is_event = 0, False
        if is_event:
            return range(*match.span(1))
        # An object of a list inside an event is passed over whole.
        position, failure_count = max(end - 1, match.end()), failure_count + (not end)
    return None


def array_text(envelope: Envelope, piece: range) -> pa.Array:
    """One text, which holds the piece's events as an array. Parsing it checks its UTF-8."""
    text = np.empty(len(piece) + 2, np.uint8)
    with envelope.path.open("rb") as file:
        file.seek(piece.start)
        length = file.readinto(text[1:-1].data) + 2
    text[0], text[length - 1] = b"[]"
    if length > 2 * _MOST_VALUES and np.count_nonzero(text == ord(",")) > _MOST_VALUES:
        raise _too_large(piece)
    return pa.StringArray.from_buffers(1, pa.py_buffer(np.array([0, length], np.int32)), pa.py_buffer(text))


def _too_large(piece: range) -> LimitError:
    return LimitError(
        phrase("large_event", offset=piece.start, limit=MOST_EVENT_BYTES // 2**20, count=_MOST_EVENT_VALUES)
    )
