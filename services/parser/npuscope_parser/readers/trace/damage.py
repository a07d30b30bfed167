"""Saves the whole events of a piece that is not valid JSON. Only such a piece is read event by event."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Self

import orjson

from npuscope_parser.readers.trace.envelope import decode_object

# An object that opens with one of an event's keys. After a colon it is a value inside an event.
_OPENING = re.compile(r'(?P<colon>:\s{0,99})?\{\s*"(?:ph|name|cat|pid|tid|ts|dur|id|args|bp|s)"\s*:')
# What a bad join leaves between two events: `][`, two commas, or none.
_JOIN = "[], \t\r\n"
_OWN_KEY = re.compile(r'"(ph|cat|pid|tid|ts|dur|args)"\s*:\s*(?:"(\w*)")?')
_BINARY = re.compile(r"[\0-\x08\x0e-\x1f]")
_PHASES_WITHOUT_WORK = ("M", "C", "s", "t", "f", "i", "I")


@dataclass(frozen=True)
class Loss:
    """Bytes that hold no whole event. Phase and category are known only where they were evidently one event."""

    offset: int
    phase: str | None = None
    category: str | None = None

    @classmethod
    def of(cls, text: str, offset: int) -> Self:
        keys = _OWN_KEY.findall(text)
        is_one_event = (
            text.startswith("{")
            and text.endswith("}")
            and not _BINARY.search(text)
            and set(Counter(key for key, _ in keys).values()) == {1}
        )
        values = dict(keys) if is_one_event else {}
        return cls(offset, values.get("ph"), values.get("cat"))

    def may_hold_work(self, other_categories: Collection[str]) -> bool:
        """Whether device work may be lost, given the categories that are none."""
        return self.phase not in _PHASES_WITHOUT_WORK and self.category not in other_categories


def salvage(piece: bytes, offset: int) -> tuple[list[str], list[Loss]]:
    """The text of each whole event, and what lies between them. `offset` is the piece's place in its file."""
    events, losses = [], []
    for start, text in _from_each_opening(piece.decode("latin-1")):
        event = _leading_event(text)
        if event:
            events.append(event.decode())
        rest = text[len(event) :].lstrip(_JOIN)
        if rest:
            losses.append(Loss.of(rest.rstrip(_JOIN), offset + start + len(text) - len(rest)))
    return events, losses


def _from_each_opening(text: str) -> Iterator[tuple[int, str]]:
    """Each part is decoded on its own, so that a piece with many faults still costs one pass."""
    openings = (match.start() for match in _OPENING.finditer(text) if not match["colon"])
    for start, stop in itertools.pairwise([0, *openings, len(text)]):
        yield start, text[start:stop]


def _leading_event(text: str) -> bytes:
    """Empty unless the text starts with a whole event. Latin-1 keeps one character per byte."""
    try:
        end, is_event = decode_object(text, 0) if text.startswith("{") else (0, False)
        event = text[:end].encode("latin-1")
        # It checks UTF-8 and escapes as strictly as DuckDB will.
        orjson.loads(event)
    except ValueError, RecursionError:
        return b""
    return event if is_event else b""
