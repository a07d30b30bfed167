"""Framing of the FRAMEWORK files. Most are records of a type, a length, a fixed part, and texts framed likewise."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.lib.stride_tricks import sliding_window_view

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope_parser.columns import take_or_null
from npuscope_parser.readers.raw.arrays import NO_ROW, Array
from npuscope_parser.readers.raw.files.folder import Problems

_HEADER = struct.Struct("<HI")
_HEADER_TYPE = np.dtype([("type", "<u2"), ("length", "<u4")])
_MOST_TEXTS = 16
# The records by which a file's layout is told.
_SAMPLE_SIZE = 64


@dataclass(frozen=True)
class Records:
    data: Array
    fixed: Array
    # By type, in order of first use: where each record's text begins, or NO_ROW.
    text_starts: dict[int, Array]

    @property
    def name_type(self) -> int:
        """Releases number the texts differently, but all write the name first."""
        return next(iter(self.text_starts), 0)

    def text(self, text_type: int) -> pa.Array:
        starts = self.text_starts.get(text_type, np.full(len(self.fixed), NO_ROW))
        present = starts[starts != NO_ROW]
        ends = present + _gather(self.data, present - _HEADER.size, _HEADER_TYPE)["length"]
        # The texts are every other value of one array over the whole file, which copies nothing.
        offsets = np.append(np.column_stack([present, ends]), len(self.data))
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(self.data)]
        values = pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
        encoded = take_or_null(values, np.where(starts == NO_ROW, NO_ROW, 2 * np.cumsum(starts != NO_ROW) - 2))
        encoded = encoded.dictionary_encode()
        texts = pa.array([text.decode(errors="replace") for text in encoded.dictionary.to_pylist()], pa.string())
        return pa.DictionaryArray.from_arrays(encoded.indices, texts)


def read_records(path: Path, fixed_types: Sequence[np.dtype[np.void]], problems: Problems) -> Records:
    """The files carry no version, so the layout is the one under which the texts end where their records do."""
    content = path.read_bytes()
    data, bounds = np.frombuffer(content, np.uint8), np.array(_walk(content))
    starts, ends = bounds[:-1] + _HEADER.size, bounds[1:]
    sample = slice(_SAMPLE_SIZE)
    fits = [_find_texts(data, starts[sample] + fixed.itemsize, ends[sample])[0].sum() for fixed in fixed_types]
    if content and not max(fits):
        raise InvalidInputError(phrase("unknown_layout"))
    fixed_type = fixed_types[int(np.argmax(fits))]
    is_whole, texts = _find_texts(data, starts + fixed_type.itemsize, ends)
    problems.count(path, "cut_tail", len(content) - bounds[-1])
    problems.count(path, "uneven_records", (~is_whole).sum())
    text_starts = {text_type: found[is_whole] for text_type, found in texts.items()}
    return Records(data, _gather(data, starts[is_whole], fixed_type), text_starts)


def read_flat_records(path: Path, record: np.dtype[np.void], problems: Problems) -> Array:
    content = path.read_bytes()
    count, extra = divmod(len(content), record.itemsize)
    problems.count(path, "cut_tail", extra)
    return np.frombuffer(content, record, count)


def _walk(content: bytes) -> list[int]:
    """Where each record begins, and where the last whole one ends. Only each length can find the next record."""
    bounds, position, last_header = [0], 0, len(content) - _HEADER.size
    file_type, unpack = int.from_bytes(content[:2], "little"), _HEADER.unpack_from
    while position <= last_header:
        record_type, length = unpack(content, position)
        if record_type != file_type or not 0 < length <= last_header - position:
            break
        position += _HEADER.size + length
        bounds.append(position)
    return bounds


def _find_texts(data: Array, starts: Array, ends: Array) -> tuple[Array, dict[int, Array]]:
    """Steps through all records' texts at once. Returns which records they fill exactly."""
    position = starts.copy()
    steps = []
    for _ in range(_MOST_TEXTS):
        rows = np.flatnonzero(position + _HEADER.size <= ends)
        headers = _gather(data, position[rows], _HEADER_TYPE)
        steps.append((rows, headers["type"], position[rows] + _HEADER.size))
        position[rows] += _HEADER.size + headers["length"].astype(np.int64)
    is_whole = position == ends
    texts: dict[int, Array] = {}
    for rows, types, text_starts in steps:
        usable = is_whole[rows] & (types <= _MOST_TEXTS)
        uses = np.bincount(types[usable])
        for text_type in np.argsort(-uses)[: np.count_nonzero(uses)].tolist():
            own = usable & (types == text_type)
            texts.setdefault(text_type, np.full(len(starts), NO_ROW))[rows[own]] = text_starts[own]
    return is_whole, texts


def _gather(data: Array, starts: Array, record: np.dtype[np.void]) -> Array:
    if not len(starts):
        return np.empty(0, record)
    return np.asarray(sliding_window_view(data, record.itemsize)[starts].reshape(-1).view(record))
