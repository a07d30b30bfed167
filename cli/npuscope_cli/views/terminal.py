"""Prints a calculator's answer as tables, with what it leaves out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from rich.console import Console

from npuscope.translation import Catalog
from npuscope.v1.run_pb2 import Language
from npuscope.wording import milliseconds, rank_list
from npuscope_cli.output import plain, print_table
from npuscope_cli.views.layouts import SECTIONS, Section
from npuscope_report.calculators import limits
from npuscope_report.words import Words

MOST_ROWS = 100
_LABELS = Catalog(Path(__file__).with_name("labels.toml"))


def print_view(rpc: str, response: Any, language: Language.ValueType) -> None:
    row_counts = {section.rows: _print_section(section, response, language) for section in SECTIONS[rpc]}
    shows_paged_rows = response.DESCRIPTOR.fields[0].name in row_counts
    lines = [getattr(response, "summary", ""), *getattr(response, "suggestions", ())]
    if not any(row_counts.values()):
        lines.append(_label("Nothing to show.", language))
    has_more_pages = bool(getattr(response, "next_page_token", None))
    if max(row_counts.values()) > MOST_ROWS or (shows_paged_rows and has_more_pages):
        lines.append(_label("A table stops at {count} rows; --json gives all of them.", language, count=MOST_ROWS))
    console = Console()
    for line in filter(None, [*lines, *limits(response, Words(language))]):
        console.print(plain(line), soft_wrap=True)


def _label(english: str, language: int, **values: object) -> str:
    """A term such as Rank or GB/s has no entry, and is the same in every language."""
    return _LABELS(english, **values).say(language) if english in _LABELS.entries else english


def _print_section(section: Section, response: Any, language: int) -> int:
    """Returns how many rows it has."""
    rows: list[tuple[Any, ...]] = [(response,)]
    for name in filter(None, section.rows.split(".")):
        rows = [(inner, *row) for row in rows for inner in getattr(row[0], name)]
    columns = {
        header: [_cell(row, path, language) for row in rows[:MOST_ROWS]] for header, path in section.columns.items()
    }
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    if not columns:
        return 0
    title = _label(section.title, language, rank=getattr(response, "rank", None))
    print_table([_label(header, language) for header in columns], zip(*columns.values(), strict=True), title)
    return len(rows)


def _cell(messages: Sequence[Any], path: str, language: int) -> str | None:
    """The field's text, from the innermost of the messages that has such a field."""
    names = path.split(".")
    value = next(message for message in messages if names[0] in message.DESCRIPTOR.fields_by_name)
    for name in names:
        field = value.DESCRIPTOR.fields_by_name[name]
        if field.has_presence and not value.HasField(name):
            return None
        value = getattr(value, name)
    if field.name.endswith("ranks"):
        return rank_list(value) or None
    if field.is_repeated:
        return (", " if field.enum_type else " ").join(_text(field, item, language) for item in value) or None
    return _text(field, value, language) or None


def _text(field: FieldDescriptor, value: Any, language: int) -> str:
    if field.enum_type:
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        known = field.enum_type.values_by_number.get(value) if value else None
        return _label(known.name.removeprefix(prefix).lower().replace("_", " ") if known else "unknown", language)
    if isinstance(value, bool):
        return _label("yes" if value else "no", language)
    if field.name.endswith("_ns"):
        return milliseconds(value)
    if field.name.endswith("_bytes"):
        return f"{value / 1e6:,.1f} MB" if value >= 1e5 else f"{value:,} B"
    if field.name.endswith("_ratio"):
        return f"{value:.1%}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
