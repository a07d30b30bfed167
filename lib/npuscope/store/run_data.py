"""One revision of one run, to be queried with SQL. Calculators and rules see nothing else of the store."""

import re
import threading
from collections import namedtuple
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, cast

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from npuscope import engine
from npuscope.errors import NotFoundError
from npuscope.groups import Group
from npuscope.store.files import Files, bundle_key, table_key
from npuscope.store.groups.membership import cover, group_members_table, join_groups
from npuscope.store.groups.namesakes import find_namesakes, find_whole_keys, with_whole_keys
from npuscope.store.scrubbing import kept_settings
from npuscope.store.table_files import read_bundles
from npuscope.tables import all_tables
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.job import GROUPS, RANKS, SETTINGS
from npuscope.tables.schema import Home, Table
from npuscope.tables.steps import STEPS
from npuscope.v1.run_pb2 import Coverage, Problem

Parameters = Mapping[str, Any]
_GROUP_MEMBERS = "group_members"


def table_names() -> list[str]:
    return sorted([*all_tables(), _GROUP_MEMBERS])


@dataclass(frozen=True)
class StoredCapture:
    rank: int
    label: str
    digest: str
    # The prefix of its files in the store.
    folder: str
    row_counts: Mapping[str, int]
    # The machine that sent it, and whether a collector runs there.
    node: str
    node_has_collector: bool
    # From the job's rank table.
    physical_device_id: int | None

    def count_rows(self, tables: Collection[Table]) -> int:
        return sum(self.row_counts.get(table.name, 0) for table in tables)


@dataclass(frozen=True, eq=False)
class RunData:
    name: str
    uid: str
    revision: str
    # The prefix of its compact tables, once they have been merged.
    merged_folder: str | None
    # Whether more of its captures are expected.
    is_arriving: bool
    # The readable captures, by rank.
    captures: Sequence[StoredCapture]
    problems: Sequence[Problem]
    database_tables: Mapping[Table, pa.Table]
    files: Files
    _derived: dict[Callable[[RunData], Any], Any] = field(default_factory=dict, init=False)
    _locks: dict[Callable[[RunData], Any], threading.Lock] = field(default_factory=dict, init=False)

    @cached_property
    def ranks(self) -> list[int]:
        return [capture.rank for capture in self.captures]

    @cached_property
    def steps(self) -> list[int]:
        return sorted(pc.unique(self.database_tables[STEPS]["step"]).to_pylist())

    @cached_property
    def groups(self) -> dict[str, Group]:
        return join_groups(self.database_tables[GROUPS])

    @cached_property
    def coverage(self) -> Coverage:
        coverage = cover(self.ranks, pc.max(self.database_tables[RANKS]["world_size"]).as_py(), self.groups)
        coverage.problems.extend(self.problems)
        coverage.arriving = self.is_arriving
        return coverage

    def ranks_with(self, table: Table) -> list[int]:
        """The ranks that have a source for the table. No rows from such a rank means that nothing happened."""
        return [capture.rank for capture in self.captures if table.name in capture.row_counts]

    def select_steps(self, step: int | None) -> list[int]:
        """The one step asked for, or all."""
        if step is not None and step not in self.steps:
            have = f"steps {self.steps[0]} to {self.steps[-1]}" if self.steps else "no steps"
            raise NotFoundError(f"run {self.name} has no step {step}; it has {have}")
        return self.steps if step is None else [step]

    def derived[T](self, build: Callable[[RunData], T]) -> T:
        """`build(run)`, computed once for this revision."""
        with self._locks.setdefault(build, threading.Lock()):
            if build not in self._derived:
                self._derived[build] = build(self)
            return cast(T, self._derived[build])

    def query(
        self, sql: str, parameters: Parameters | None = None, *, ranks: Collection[int] | None = None
    ) -> pa.Table:
        """Runs DuckDB SQL with `$name` parameters. With `ranks`, event tables hold only those, and open fewer files."""
        with self.cursor(sql, ranks) as cursor:
            return cursor.sql(sql, params=parameters).to_arrow_table()

    def rows(
        self, sql: str, parameters: Parameters | None = None, *, ranks: Collection[int] | None = None
    ) -> list[Any]:
        """As `query`, for small results: one named tuple per row."""
        with self.cursor(sql, ranks) as cursor:
            result = cursor.execute(sql, parameters)
            row_type = namedtuple("row_type", [column[0] for column in result.description], rename=True)  # type: ignore[misc]
            return [row_type._make(row) for row in result.fetchall()]

    @contextmanager
    def cursor(
        self, sql: str, ranks: Collection[int] | None = None, *, through_arrow: bool = False
    ) -> Iterator[duckdb.DuckDBPyConnection]:
        """A connection of its own that has each table which `sql` names. Their files stay until it is closed.

        `through_arrow` has Arrow read those files, so that DuckDB can be denied every file.
        """
        words = set(re.findall(r"\w+", sql.lower()))
        with self.files.holding(), engine.cursor() as cursor:
            if _GROUP_MEMBERS in words:
                cursor.register(_GROUP_MEMBERS, self._group_members)
            for table in (all_tables()[name] for name in words.intersection(all_tables())):
                source = self._source(table, ranks, cursor, through_arrow)
                if table is COMM_OPS and self._whole_keys:
                    source = with_whole_keys(cursor, source, self._whole_keys)
                elif table is SETTINGS:
                    source = kept_settings(source)
                cursor.register(table.name, source)
            yield cursor

    def unmerged_rows(self, tables: Collection[Table], captures: Sequence[StoredCapture]) -> dict[Table, pa.Table]:
        """The rows that these captures have of compact tables."""
        holders = [capture for capture in captures if capture.count_rows(tables)]
        with self.files.holding():
            return read_bundles(self.files.fetch([bundle_key(c.folder) for c in holders]), tables)

    @cached_property
    def _group_members(self) -> pa.Table:
        return group_members_table(self.groups)

    @cached_property
    def _whole_keys(self) -> pa.Table | None:
        if not (namesakes := find_namesakes(self.groups)):
            return None
        with self.files.holding(), engine.cursor() as cursor:
            return find_whole_keys(cursor, self._source(COMM_OPS, None, cursor), namesakes)

    def _source(
        self,
        table: Table,
        ranks: Collection[int] | None,
        cursor: duckdb.DuckDBPyConnection,
        through_arrow: bool = False,
    ) -> pa.Table | duckdb.DuckDBPyRelation:
        if table.home is Home.DATABASE:
            return self.database_tables[table]
        holders = [capture for capture in self.captures if capture.count_rows([table])]
        if ranks is not None and table.home is Home.EVENTS:
            holders = [capture for capture in holders if capture.rank in ranks]
        if not holders:
            return table.empty()
        if table.home is Home.EVENTS:
            keys = [table_key(capture.folder, table.name) for capture in holders]
        elif self.merged_folder:
            keys = [table_key(self.merged_folder, table.name)]
        else:
            return self.unmerged_rows([table], holders)[table]
        if through_arrow:
            from pyarrow.dataset import dataset

            return cursor.from_arrow(dataset(self.files.fetch(keys), table.schema, format="parquet"))
        return cursor.read_parquet(
            [engine.literal_path(path) for path in self.files.fetch(keys)], hive_partitioning=False
        )
