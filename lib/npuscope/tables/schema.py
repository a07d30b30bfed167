"""How a table is declared."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pyarrow as pa

INTEGER = pa.int64()
REAL = pa.float64()
FLAG = pa.bool_()
TEXT = pa.string()
# Text that repeats over millions of rows. SQL sees plain text.
LABEL = pa.dictionary(pa.int32(), pa.string())

_UNITS = {"ns": "nanoseconds", "bytes": "bytes", "mhz": "MHz", "ratio": "0 to 1", "count": "count"}


class Home(enum.Enum):
    """Where a table's rows are kept."""

    DATABASE = "database"
    COMPACT = "Parquet, merged per run"
    EVENTS = "Parquet, per capture"


@dataclass(frozen=True)
class Column:
    name: str
    type: pa.DataType
    comment: str

    @property
    def unit(self) -> str:
        return _UNITS.get(self.name.rpartition("_")[2], "")


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    home: Home
    comment: str
    columns: tuple[Column, ...]

    def __post_init__(self) -> None:
        if self.home is Home.COMPACT and any(column.type == LABEL for column in self.columns):
            raise TypeError(f"{self.name} cannot have a LABEL, as a capture's bundle keeps no dictionaries")

    @cached_property
    def schema(self) -> pa.Schema:
        return pa.schema([(column.name, column.type) for column in self.columns])

    def of(self, data: pa.Table | Mapping[str, Any]) -> pa.Table:
        """`data` in this table's shape: declared types and order, and null in each column that it lacks."""
        if isinstance(data, pa.Table):
            given = dict(zip(data.schema.names, data.columns, strict=True))
        else:
            given = {name: _as_column(each) for name, each in data.items()}
        if unknown := given.keys() - self._types.keys():
            raise KeyError(f"{self.name} has no column {sorted(unknown)}")
        row_count = max(map(len, given.values()), default=0)
        kinds = {kind.id: kind for name, kind in self._types.items() if name not in given}
        nulls = {number: pa.nulls(row_count, kind) for number, kind in kinds.items()}
        # Arrow casts each column that is not of its declared type.
        columns = [given[name] if name in given else nulls[kind.id] for name, kind in self._types.items()]
        return pa.Table.from_arrays(columns, schema=self.schema)

    def with_column(self, rows: pa.Table, name: str, values: Any) -> pa.Table:
        field, column = self.schema.field(name), _as_column(values)
        typed = column if column.type == field.type else column.cast(field.type)
        return rows.set_column(self.schema.get_field_index(name), field, typed)

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        return {column.name: column.type for column in self.columns}

    def of_rows(self, rows: list[dict[str, Any]]) -> pa.Table:
        return pa.Table.from_batches([pa.RecordBatch.from_struct_array(pa.array(rows, self._row_type))])

    @cached_property
    def _row_type(self) -> pa.StructType:
        return pa.struct(self.schema)

    def empty(self) -> pa.Table:
        return self._empty

    @cached_property
    def _empty(self) -> pa.Table:
        return self.schema.empty_table()


def _as_column(values: Any) -> pa.Array | pa.ChunkedArray:
    return values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values)


RANK = Column("rank", INTEGER, "Global rank.")
STEP = Column("step", INTEGER, "Step number; 0 in a capture without step markers; null outside every step.")
START = Column("start_ns", INTEGER, "Start, since the Unix epoch on this rank's own clock.")
DURATION = Column("duration_ns", INTEGER, "Duration.")
