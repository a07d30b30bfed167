"""Reads columns of an SQLite file into Arrow, without writing beside it."""

import itertools
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.captures.kinds import write_ahead_log
from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope_parser.columns import Column, from_numpy, map_labels

_BATCH_ROWS = 1_000_000
_MISSING = ("", "N/A")


class SqliteFile:
    """Versions differ in their tables and columns, so whatever is absent reads as no rows, or as null."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection
        # By table: the rows that were left out for lack of a start or an end.
        self.untimed_counts: dict[str, int] = {}
        self._tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def has(self, table: str) -> bool:
        return table in self._tables

    def rows(self, table: str, *columns: str) -> list[tuple[Any, ...]]:
        """For small tables."""
        if not self.has(table):
            return []
        return self._connection.execute(f"SELECT {', '.join(self._select(table, columns))} FROM {table}").fetchall()

    def integers(self, table: str, *, where: str = "1", **columns: str) -> pa.Table:
        """Each column under its keyword; a negative value is null.

        SQLite hands each batch of a column over as one text, which is several times faster than a tuple per row.
        """
        chunks: dict[str, list[pa.Array]] = {name: [] for name in columns}
        if self.has(table):
            selected = self._select(table, tuple(columns.values()))
            inner = ", ".join(f"{column} AS c{place}" for place, column in enumerate(selected))
            outer = ", ".join(f"group_concat(ifnull(CAST(c{place} AS INTEGER), -1))" for place in range(len(selected)))
            query = f"SELECT count(*), {outer} FROM (SELECT {inner} FROM {table} WHERE {where} LIMIT ? OFFSET ?)"
            for offset in itertools.count(0, _BATCH_ROWS):
                count, *texts = self._connection.execute(query, (_BATCH_ROWS, offset)).fetchone()
                for name, text in zip(columns, texts, strict=True):
                    values = pc.split_pattern(pa.array([text], pa.string()), ",").flatten().cast(pa.int64())
                    chunks[name].append(from_numpy(values.to_numpy()))
                if count < _BATCH_ROWS:
                    break
        return pa.table({name: pa.chunked_array(found, pa.int64()) for name, found in chunks.items()})

    def text(self, ids: Column) -> pa.Array:
        """The strings that ids stand for, without the quotes around shapes."""
        return _look_up(ids, self.strings)

    def enum(self, table: str, ids: Column) -> pa.Array:
        return _look_up(ids, dict(self.rows(table, "id", "name")))

    @cached_property
    def strings(self) -> dict[int, str]:
        return dict(self.rows("STRING_IDS", "id", "value"))

    def _select(self, table: str, columns: tuple[str, ...]) -> list[str]:
        """A column can be given as `old|new`, or as `name * factor`."""
        present = {row[1] for row in self._connection.execute(f"PRAGMA table_info({table})")}
        selected = []
        for column in columns:
            names, times, factor = column.partition(" * ")
            selected.append(next((f'"{name}"{times}{factor}' for name in names.split("|") if name in present), "NULL"))
        return selected


def _look_up(ids: Column, names: dict[int, str]) -> pa.Array:
    def name_of(key: int) -> str | None:
        name = str(names.get(key) or "").strip('"')
        return None if name in _MISSING else name

    return map_labels(ids, name_of)


@contextmanager
def _whole_database(path: Path) -> Iterator[str]:
    """A URI to open. Even a read-only connection can leave a journal in the user's folder, so that stays immutable."""
    log = path.with_name(write_ahead_log(path.name))
    if not (log.is_file() and log.stat().st_size):
        yield f"{path.absolute().as_uri()}?mode=ro&immutable=1"
        return
    # A writer that never closed its database left its last rows in the log, which an immutable connection ignores.
    with TemporaryDirectory() as folder:
        database, _ = (Path(shutil.copyfile(each, Path(folder, each.name))) for each in (path, log))
        yield database.as_uri()


@contextmanager
def open_sqlite(path: Path) -> Iterator[SqliteFile]:
    try:
        with _whole_database(path) as uri, closing(sqlite3.connect(uri, uri=True)) as connection:
            connection.text_factory = lambda text: text.decode(errors="replace")
            yield SqliteFile(connection)
    except sqlite3.Error as error:
        raise InvalidInputError(phrase("not_a_database", reason=str(error))) from error
