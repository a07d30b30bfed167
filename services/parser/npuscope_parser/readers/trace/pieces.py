"""Cuts a trace's events into pieces, which are read one at a time or on several threads.

A cut anywhere but between two events would leave a piece that is not valid JSON, so it cannot change a result unseen.
"""

import re
from contextlib import suppress
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa

from npuscope.errors import LimitError
from npuscope_parser.readers.trace.envelope import MOST_EVENT_BYTES, Envelope, event_end

PIECE_BYTES = 2 * 2**20

# The last holds the rest of one event and all of the next.
_WINDOWS = (2**13, 2**18, 2 * MOST_EVENT_BYTES)
# Each value could be an event, which costs memory for all its columns.
_MOST_VALUES = 2**21
_MOST_TRIES = 200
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
        window = file.read(min(size, len(rest))).decode("latin-1")
        for match in islice(_BETWEEN_OBJECTS.finditer(window), _MOST_TRIES):
            with suppress(RecursionError):
                if event_end(window, match.end(1)):
                    return range(rest.start + match.start(1), rest.start + match.end(1))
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
        f"what follows byte {piece.start:,} is no series of events within the limits of "
        f"{MOST_EVENT_BYTES // 2**20} MiB and {_MOST_VALUES // 2:,} values each"
    )
