"""Writes answers to stdout. Text from a profile stays text."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

if TYPE_CHECKING:
    from rich.text import Text

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def to_json(message: Message) -> bytes:
    """Protobuf's JSON form, with the protos' field names and default values. Sorted, as a map has no fixed order."""
    fields = MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def print_json(message: Message) -> None:
    sys.stdout.buffer.write(to_json(message))


def printable(text: str) -> str:
    """Spells out the characters that would move a cursor or reorder a line."""
    return _CONTROL_CHARACTERS.sub(lambda found: repr(found[0])[1:-1], text)


def plain(value: object, style: str = "") -> Text:
    """Text that neither Rich's markup nor the terminal will interpret."""
    from rich.text import Text

    return Text(printable("-" if value is None else str(value)), style)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    columns = (Column(plain(header), overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, title=title and plain(title, "bold"), title_justify="left")
    for row in rows:
        table.add_row(*map(plain, row))
    Console().print(table)


def field_or_none(message: Message, name: str) -> Any:
    """An optional field's value. Protobuf itself would give 0 for one that is absent."""
    return getattr(message, name) if message.HasField(name) else None
