"""One capture's tables, while they are read and derived."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from npuscope.tables.schema import Table
from npuscope.translation import Phrase
from npuscope_parser.readers.assembly.combining import combine, first_known


@dataclass(frozen=True)
class LostFile:
    """A file that gave nothing. What that costs is known only once the other sources have filled in."""

    path: str
    reason: Phrase
    tables: tuple[Table, ...]


@dataclass
class CaptureData:
    """A table is absent if the capture has no source for it."""

    tables: dict[Table, pa.Table] = field(default_factory=dict)
    # What is known of its one row in `ranks`, by column.
    facts: dict[str, Any] = field(default_factory=dict)
    # The path from the capture's folder, and what is wrong there.
    problems: list[tuple[str, Phrase]] = field(default_factory=list)
    lost_files: list[LostFile] = field(default_factory=list)
    # The path of each table's best source.
    sources: dict[Table, str] = field(default_factory=dict)
    # Whether the kernels' source says that it lacks some of the device's work.
    has_holes: bool = False

    def get(self, table: Table) -> pa.Table:
        return self.tables[table] if table in self.tables else table.empty()

    def update(self, table: Table, **columns: object) -> None:
        for name, values in columns.items():
            self.tables[table] = table.with_column(self.tables[table], name, values)

    def learn(self, facts: Mapping[str, Any]) -> None:
        """Adds the facts that are still unknown."""
        self.facts = first_known(self.facts, facts)

    def fill_in(self, table: Table, rows: pa.Table) -> None:
        """Adds the rows and values that a combined table lacks."""
        self.tables[table] = combine(table, [self.tables[table], rows]) if table in self.tables else rows
