"""Finds a trace's array of events by looking at the file's two ends, so that any trace can be streamed."""

import json
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope_parser.readers.json_file import MOST_JSON_DEPTH, too_deep

MOST_EVENT_BYTES = 16 * 2**20

_WINDOWS = (2**15, MOST_EVENT_BYTES)
_MOST_OBJECTS_AFTER_EVENTS = 200
_HEADER_KEYS = (
    "schemaVersion",
    "deviceProperties",
    "computeProperties",
    "distributedInfo",
    "baseTimeNanoseconds",
    "host_name",
)
_DECODER = json.JSONDecoder(strict=False)
_BARE = re.compile(rb"(?:\xef\xbb\xbf)?\s*\[")
_WRAPPED = re.compile(rb'"traceEvents"\s*:\s*\[')
_CLOSING = re.compile(r"\s*(,\s*)?\]")
_DEEP = re.compile(rb'(?:\[\s*|\{\s*"[^"]*"\s*:\s*){%d}' % MOST_JSON_DEPTH)


@dataclass(frozen=True)
class Envelope:
    path: Path
    # The bytes after the array's opening bracket, up to the end of its last whole event.
    events: range
    # What Kineto says before and after its events.
    header: dict[str, Any]
    # The start of the trace.
    head: bytes
    is_cut: bool
    # Whether it ends inside an event. An interrupted export lacks only its bracket, and has all its device events.
    ends_in_event: bool


def open_envelope(path: Path) -> Envelope:
    head, opening = _find_opening(path)
    events_end, rest = _find_last_event(path, opening.end())
    closing, header = _CLOSING.match(rest), {}
    if opening.re is _WRAPPED:
        header = _header((head[: opening.end()] + rest.encode("latin-1")).decode(errors="replace"))
    return Envelope(
        path,
        range(opening.end(), events_end),
        header,
        head,
        is_cut=not closing,
        ends_in_event=not closing and bool(rest.strip()),
    )


def decode_object(text: str, start: int) -> tuple[int, bool]:
    """Where the object that starts there ends, or 0 if it is not whole, and whether it is an event."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except ValueError:
        return 0, False
    return end, "ph" in value


def _find_opening(path: Path) -> tuple[bytes, re.Match[bytes]]:
    for window in _WINDOWS:
        with path.open("rb") as file:
            head = file.read(window)
        if _DEEP.match(head):
            raise too_deep()
        if opening := _BARE.match(head) or _WRAPPED.search(head):
            return head, opening
    raise InvalidInputError(phrase("not_a_trace"))


def _find_last_event(path: Path, events_start: int) -> tuple[int, str]:
    """Where the last whole event ends, and what follows it. Latin-1 keeps one character per byte."""
    for window in _WINDOWS:
        offset = max(path.stat().st_size - window, events_start)
        with path.open("rb") as file:
            file.seek(offset)
            tail = file.read().decode("latin-1")
        start = len(tail)
        for _ in range(_MOST_OBJECTS_AFTER_EVENTS):
            if (start := tail.rfind("{", 0, start)) < 0:
                break
            try:
                end, is_event = decode_object(tail, start)
            except RecursionError as error:
                raise too_deep() from error
            if is_event:
                return offset + end, tail[end:]
    raise InvalidInputError(phrase("no_whole_event"))


def _header(text: str) -> dict[str, Any]:
    """Each value is decoded on its own, so that a fault elsewhere cannot cost the rank or the base time."""
    header = {}
    for key in _HEADER_KEYS:
        if found := re.search(rf'"{key}"\s*:\s*', text):
            with suppress(ValueError, RecursionError):
                header[key], _ = _DECODER.raw_decode(text, found.end())
    return header
