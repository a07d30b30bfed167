"""Checks the size of a request's fields."""

from collections.abc import Sequence

from npuscope.errors import InvalidInputError, LimitError

_LONGEST_PATH_BYTES = 1_024


def check_text(what: str, text: str, longest_bytes: int = _LONGEST_PATH_BYTES) -> None:
    if len(text.encode()) > longest_bytes:
        raise LimitError(f"{what} is longer than {longest_bytes:,} bytes, which is the limit")
    if "\0" in text:
        raise InvalidInputError(f"{what} holds a NUL character")


def check_count(what: str, items: Sequence[object], most: int) -> None:
    if len(items) > most:
        raise LimitError(f"there are {len(items):,} {what}, and the limit is {most:,}")
