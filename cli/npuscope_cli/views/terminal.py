"""Prints a calculator's answer as tables, with what it leaves out."""

from collections.abc import Sequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from rich.console import Console

from npuscope.wording import milliseconds, rank_list
from npuscope_cli.output import plain, print_table
from npuscope_cli.views.layouts import SECTIONS, Section
from npuscope_report.calculators import limits

MOST_ROWS = 100


def print_view(rpc: str, response: Any) -> None:
    row_counts = {section.rows: _print_section(section, response) for section in SECTIONS[rpc]}
    shows_paged_rows = response.DESCRIPTOR.fields[0].name in row_counts
    lines = [getattr(response, "summary", ""), *getattr(response, "suggestions", ())]
    if not any(row_counts.values()):
        lines.append("Nothing to show.")
    has_more_pages = bool(getattr(response, "next_page_token", None))
    if max(row_counts.values()) > MOST_ROWS or (shows_paged_rows and has_more_pages):
        lines.append(f"A table stops at {MOST_ROWS} rows; --json gives all of them.")
    console = Console()
    for line in filter(None, [*lines, *limits(response)]):
        console.print(plain(line), soft_wrap=True)


def _print_section(section: Section, response: Any) -> int:
    """Returns how many rows it has."""
    rows: list[tuple[Any, ...]] = [(response,)]
    for name in filter(None, section.rows.split(".")):
        rows = [(inner, *row) for row in rows for inner in getattr(row[0], name)]
    columns = {header: [_cell(row, path) for row in rows[:MOST_ROWS]] for header, path in section.columns.items()}
    columns = {header: cells for header, cells in columns.items() if any(cells)}
    if not columns:
        return 0
    print_table(list(columns), zip(*columns.values(), strict=True), section.title.format(response))
    return len(rows)


def _cell(messages: Sequence[Any], path: str) -> str | None:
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
        return (", " if field.enum_type else " ").join(_text(field, item) for item in value) or None
    return _text(field, value) or None


def _text(field: FieldDescriptor, value: Any) -> str:
    if field.enum_type:
        prefix = field.enum_type.values[0].name.removesuffix("UNSPECIFIED")
        known = field.enum_type.values_by_number.get(value) if value else None
        return known.name.removeprefix(prefix).lower().replace("_", " ") if known else "unknown"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if field.name.endswith("_ns"):
        return milliseconds(value)
    if field.name.endswith("_bytes"):
        return f"{value / 1e6:,.1f} MB" if value >= 1e5 else f"{value:,} B"
    if field.name.endswith("_ratio"):
        return f"{value:.1%}"
    return f"{value:.3g}" if isinstance(value, float) else str(value)
