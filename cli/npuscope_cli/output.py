"""Writes answers to stdout. Text from a profile stays text."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import orjson
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from npuscope.escaping import printable

if TYPE_CHECKING:
    from rich.text import Text


def to_json(message: Message) -> bytes:
    """Protobuf's JSON form, with the protos' field names and default values. Sorted, as a map has no fixed order."""
    fields = MessageToDict(message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True)
    return orjson.dumps(fields, option=orjson.OPT_SORT_KEYS | orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def print_json(message: Message) -> None:
    sys.stdout.buffer.write(to_json(message))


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
