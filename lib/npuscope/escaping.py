"""Keeps text from a profile from acting on a terminal or a spreadsheet."""

import re
from collections.abc import Iterable

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    """Spells out the characters that would move a cursor or reorder a line."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def as_cells(row: Iterable[object]) -> list[object]:
    """A spreadsheet would run text such as =1+1, but shows it as text after an apostrophe."""
    return [f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_STARTS) else value for value in row]


def as_text(name: object) -> str:
    """A file's name need not be UTF-8, but a message or a database row must."""
    return str(name).encode(errors="backslashreplace").decode()
