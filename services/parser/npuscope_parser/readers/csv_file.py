"""Reads an export's csv by the names in its header, also after a spreadsheet has saved it."""

import csv
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial, reduce
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope.translation import Phrase
from npuscope_parser.columns import as_array, matches, take
from npuscope_parser.readers.reader import Source
from npuscope_parser.readers.values import NS_PER_US, choose_device, microseconds_to_ns, scaled

# Else Arrow starts a thread for each file, to watch for Ctrl-C.
pa.enable_signal_handlers(False)

_DELIMITERS = ",;\t|"
_MOST_LINES_ABOVE_HEADER = 20
_LONGEST_HEADER = 2**22
_MISSING = pa.array(["", "N/A", "n/a", "NA", "nan", "NaN", "None"])
_NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"
# With what separates the groups. 8,868 alone is left as it is, since its comma can be a decimal mark.
_GROUPED_NUMBERS = {
    r"^\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})$": ",",
    r"^\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,})$": r"\.",
    r"^\d{1,3}(\pZ\d{3})+([.,]\d+)?$": r"\pZ",
}
# As microseconds, it still fits 64 bits of nanoseconds.
_LARGEST_NUMBER = 9e15
_TOTAL = re.compile(r"\W*((grand |sub)?totals?|合计|总计|汇总|总和)\W*", re.IGNORECASE)
_STATISTIC = re.compile(r"\W*(sum|average|avg|mean|min|max|平均值?)\W*", re.IGNORECASE)
_MOST_ROWS_BELOW_DATA = 6
_UNEVEN_ROW = re.compile(r"CSV parse error: (Row #\d+: )?Expected \d+ columns")
_NOT_UTF8 = "\N{REPLACEMENT CHARACTER}"
_NULL_TEXT = pa.scalar(None, pa.string())
# A spreadsheet keeps 15 digits, which is tens of microseconds, or writes 1.76425E+15.
_SPREADSHEET_PRECISION_NS = 10_000
_FEWEST_TIMES_THAT_SHOW_ROUNDING = 8


@dataclass(frozen=True)
class Field:
    """A column under any of its headers, and how its text becomes a number. Without `convert` it is text."""

    headers: tuple[str, ...]
    convert: Callable[[pa.Array], pa.Array] | None = None
    # The file must have the column, and a row without a value is damaged.
    required: bool = False


@dataclass(frozen=True)
class Layout:
    """Where a file's header is, and what it says."""

    header: list[str]
    delimiter: str
    line_count: int


@dataclass
class Rows:
    table: pa.Table
    problems: list[tuple[Path, Phrase]] = field(default_factory=list)
    device_id: int | None = None
    # Whether rows are lost from anywhere but the end.
    has_holes: bool = False


integer = partial(scaled, factor=1)
microseconds = partial(scaled, factor=NS_PER_US)


def real(text: pa.Array) -> pa.Array:
    return text.cast(pa.float64())


def timestamp(text: pa.Array) -> pa.Array:
    """Epoch microseconds. If a spreadsheet has rounded them, the whole column is null."""
    return microseconds_to_ns(text)


def read_rows(source: Source, fields: Mapping[str, Field]) -> Rows:
    """The fields that the source's slices have, under their keys, for the capture's device."""
    parts = [read_file(path, {**fields, "device_id": Field(("Device_id",), _device_ids)}) for path in source.paths]
    tables = [part.table for part in parts]
    table = pa.concat_tables(tables, promote_options="default") if len(tables) > 1 else tables[0]
    problems = [problem for part in parts for problem in part.problems]
    rows = Rows(table, problems, has_holes=any(part.has_holes for part in parts))
    if "device_id" in table.column_names:
        devices = pc.unique(table["device_id"]).drop_null().to_pylist()
        rows.device_id, left_out = choose_device(source, source.paths[0], devices)
        if devices not in ([], [rows.device_id]):
            table = table.filter(pc.equal(table["device_id"], rows.device_id))
        rows.table = table.drop_columns("device_id")
        rows.problems += left_out
    return rows


def read_file(path: Path, fields: Mapping[str, Field]) -> Rows:
    """A field's key can also be a column's position, as text, for a file whose headers repeat."""
    layout = find_layout(path, [field for field in fields.values() if field.required])
    places = {_plain(name): str(place) for place, name in reversed(list(enumerate(layout.header)))}
    found = {key: places[_plain(name)] for key in fields for name in fields[key].headers if _plain(name) in places}
    found |= {key: key for key in fields if key.isdecimal()}
    stored = path.read_bytes()
    content = stored if stored.isascii() else stored.decode(errors="replace").encode()
    is_utf8, ends_damaged = content == stored, not content.endswith((b"\n", b"\r"))
    # A totals row can have its label in the first column, whether or not that is read.
    cells, damaged_count = _read_cells(content, layout, list(dict.fromkeys([*found.values(), "0"])))
    del stored, content
    cells = _without_totals(cells, {place for key, place in found.items() if not fields[key].convert})
    text = dict(zip(found, _cleaned(cells.select(list(found.values()))), strict=True))
    del cells
    problems, columns, lacking = [], {}, []
    if not is_utf8 and any(matches(column, _NOT_UTF8).any() for column in text.values()):
        problems.append((path, phrase("cells_not_utf8")))
    for key in found:
        columns[key], wrong = _convert(text[key], fields[key], layout)
        if wrong:
            example, column = repr(wrong[0])[:40], fields[key].headers[0]
            problems.append((path, phrase("not_a_number", value=example, column=column, count=len(wrong))))
    if any(columns[key].null_count for key in found if fields[key].required):
        present = {key: pc.is_valid(columns[key]) for key in found if fields[key].required}
        is_whole, is_filled = reduce(pc.and_, present.values()), reduce(pc.or_, present.values())
        damaged_count += pc.sum(pc.and_not(is_filled, is_whole)).as_py()
        # A bad last row, such as sums without a label, leaves no hole.
        ends_damaged |= is_filled[-1].as_py() and not is_whole[-1].as_py()
        lacking = [fields[key].headers[0] for key in present if pc.any(pc.and_not(is_filled, present[key])).as_py()]
        columns = {key: column.filter(is_whole) for key, column in columns.items()}
    if damaged_count:
        detail = phrase("empty_columns", columns=", ".join(lacking)) if lacking else ""
        problems.append((path, phrase("damaged_rows", count=damaged_count, detail=detail)))
    if rounded := [key for key in found if fields[key].convert is timestamp and _is_rounded(text[key], columns[key])]:
        example = text[rounded[0]].drop_null()[0].as_py()
        problems.append((path, phrase("rounded_timestamps", example=example)))
        columns |= {key: pa.nulls(len(columns[key]), pa.int64()) for key in rounded}
    return Rows(pa.table(columns), problems, has_holes=damaged_count > ends_damaged)


def find_layout(path: Path, required: Sequence[Field]) -> Layout:
    """The header is the first line that has every required column, whatever separates them."""
    fewest_lacking = list(required)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = itertools.islice(iter(partial(file.readline, _LONGEST_HEADER), ""), _MOST_LINES_ABOVE_HEADER)
        for line_count, line in enumerate(lines, start=1):
            if "\0" in line:
                raise InvalidInputError(phrase("not_utf8"))
            for delimiter in _DELIMITERS:
                header = next(csv.reader([line], delimiter=delimiter), [])
                names = set(map(_plain, header))
                lacking = [field for field in required if names.isdisjoint(map(_plain, field.headers))]
                if not lacking:
                    if not line.endswith("\n"):
                        raise InvalidInputError(phrase("only_header"))
                    return Layout(header, delimiter, line_count)
                fewest_lacking = min(fewest_lacking, lacking, key=len)
    raise InvalidInputError(phrase("no_column", columns=", ".join(field.headers[0] for field in fewest_lacking)))


@lru_cache(maxsize=4096)
def _plain(header: str) -> str:
    return "".join(unicodedata.normalize("NFKC", header).lower().replace("_", " ").split())


def _read_cells(content: bytes, layout: Layout, places: list[str]) -> tuple[pa.Table, int]:
    """The cells at each place, and how many rows had too few or too many."""
    uneven: list[str] = []

    def skip(row: arrow_csv.InvalidRow) -> str:
        filled = row.text.strip(f' \t"{layout.delimiter}')
        if filled and not row.text.startswith("#") and not _TOTAL.fullmatch(filled.partition(layout.delimiter)[0]):
            uneven.append(row.text)
        return "skip"

    names = [str(place) for place in range(len(layout.header))]
    try:
        # Skipped after the names are given, so that a file which ends with its header has no rows instead of an error.
        cells = arrow_csv.read_csv(
            pa.BufferReader(content),
            arrow_csv.ReadOptions(use_threads=False, column_names=names, skip_rows_after_names=layout.line_count),
            arrow_csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True, invalid_row_handler=skip),
            arrow_csv.ConvertOptions(include_columns=places, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid as error:
        # Arrow swallows a signal to stop that arrives in `skip`, and blames the row.
        if _UNEVEN_ROW.match(str(error)):
            raise KeyboardInterrupt from error
        raise
    return cells, len(uneven)


def _without_totals(cells: pa.Table, text_places: Collection[str]) -> pa.Table:
    """Without the rows of sums or means that a spreadsheet's user puts at the end."""

    def is_label(place: str, cell: str) -> bool:
        # A kernel can be named Sum or Mean.
        return bool(_TOTAL.fullmatch(cell) or (place not in text_places and _STATISTIC.fullmatch(cell)))

    first = max(len(cells) - _MOST_ROWS_BELOW_DATA, 0)
    tail = cells.slice(first).to_pydict()
    totals = {first + at for place, column in tail.items() for at, cell in enumerate(column) if is_label(place, cell)}
    return take(cells, np.delete(np.arange(len(cells)), list(totals))) if totals else cells


def _cleaned(cells: pa.Table) -> list[pa.Array]:
    """All columns are cleaned as one array, since each call costs more than a small file's cells do."""
    joined = pa.chunked_array([chunk for column in cells.columns for chunk in column.chunks], pa.string())
    trimmed = pc.ascii_trim(joined, ' \t"')
    cleaned = pc.if_else(pc.is_in(trimmed, _MISSING), _NULL_TEXT, trimmed)
    count = len(cells)
    return [as_array(cleaned.slice(at * count, count)) for at in range(cells.num_columns)]


def _convert(text: pa.Array, field: Field, layout: Layout) -> tuple[pa.Array, list[str]]:
    """The values, and the cells that should be numbers and are not."""
    if field.convert is None:
        return text, []
    # Spreadsheets separate by semicolons where the comma is the decimal mark.
    numbers = pc.replace_substring(text, ",", ".") if layout.delimiter == ";" else text
    try:
        return field.convert(numbers), []
    except pa.ArrowInvalid:
        numbers = _without_grouping(text, numbers)
        values = pc.if_else(pc.match_substring_regex(numbers, _NUMBER), numbers, "inf").cast(pa.float64())
        is_number = pc.less(pc.abs(values), _LARGEST_NUMBER)
        return field.convert(pc.if_else(is_number, numbers, _NULL_TEXT)), text.filter(pc.invert(is_number)).to_pylist()


def _without_grouping(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """`numbers`, with those that `text` writes in groups of three digits made plain."""
    for pattern, separator in _GROUPED_NUMBERS.items():
        plain = pc.replace_substring(pc.replace_substring_regex(text, separator, ""), ",", ".")
        numbers = pc.if_else(pc.match_substring_regex(text, pattern), plain, numbers)
    return numbers


def _is_rounded(text: pa.Array, times_ns: pa.Array) -> bool:
    if pc.any(pc.match_substring_regex(text, r"^\d(\.\d{0,14})?[eE]")).as_py():
        return True
    known = times_ns.drop_null().to_numpy()
    return len(known) >= _FEWEST_TIMES_THAT_SHOW_ROUNDING and not (known % _SPREADSHEET_PRECISION_NS).any()


def _device_ids(text: pa.Array) -> pa.Array:
    """Rows of the host have `host` here."""
    return pc.if_else(pc.ascii_is_decimal(text), text, _NULL_TEXT).cast(pa.int64())
