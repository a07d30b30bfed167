"""Merges each of a run's compact tables into one file, so that a query across ranks opens one file, not thousands."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

import sqlalchemy as sa

from npuscope.errors import NotFoundError
from npuscope.store.files import new_folder, scratch_folder, table_key
from npuscope.store.run_data import RunData, StoredCapture
from npuscope.store.schema import capture_rows, runs, uploads
from npuscope.store.store import Store
from npuscope.store.table_files import parquet_writer
from npuscope.tables import all_tables
from npuscope.tables.job import RANKS
from npuscope.tables.schema import Home, Table
from npuscope_parser.storing import garbage
from npuscope_parser.storing.placement import IS_STALE

_QUIET_NS = 10 * 10**9
_ROWS_AT_ONCE = 500_000


def merge_run(store: Store, name: str) -> None:
    run = store.open_run(name)
    if run.merged_folder:
        return
    # What the run was before goes first, so that its files are never there twice.
    garbage.collect_garbage(store)
    folder = new_folder("merged", run.revision)
    with store.database.writing() as connection:
        garbage.reserve(connection, [folder], store.writer)
    try:
        with scratch_folder(store.settings) as scratch:
            store.files.put({table_key(folder, each.name): scratch / each.name for each in _write_merged(run, scratch)})
        with store.database.writing() as connection:
            # The run may have changed meanwhile, or another parser may have merged it.
            is_unmerged = (runs.c.name == run.name) & (runs.c.revision == run.revision) & runs.c.merged_folder.is_(None)
            if connection.scalar(sa.select(sa.exists().where(is_unmerged))) and garbage.keep(connection, [folder]):
                connection.execute(runs.update().where(is_unmerged).values(merged_folder=folder))
    finally:
        with store.database.writing() as connection:
            garbage.release(connection, [folder])


def _write_merged(run: RunData, folder: Path) -> list[Table]:
    """Returns the tables that have rows."""
    compact = [table for table in all_tables().values() if table.home is Home.COMPACT]
    writers = {}
    with ExitStack() as stack:
        for batch in _batches(run.captures, compact):
            for table, rows in run.unmerged_rows(compact, batch).items():
                if table not in writers:
                    writers[table] = stack.enter_context(parquet_writer(table, folder / table.name))
                writers[table].write_table(rows)
    return list(writers)


def _batches(captures: Sequence[StoredCapture], tables: Sequence[Table]) -> Iterator[list[StoredCapture]]:
    batch, row_count = [], 0
    for capture in captures:
        batch.append(capture)
        row_count += capture.count_rows(tables)
        if row_count >= _ROWS_AT_ONCE or capture is captures[-1]:
            yield batch
            batch, row_count = [], 0


def merge_settled_runs(store: Store) -> None:
    """Merges the runs that have all their ranks, or have stopped growing."""
    ranks = capture_rows[RANKS]
    is_complete = sa.func.count(ranks.c.rank) >= sa.func.max(ranks.c.world_size)
    is_quiet = sa.func.max(runs.c.updated_ns) < time.time_ns() - _QUIET_NS
    query = (
        sa.select(runs.c.name)
        .select_from(runs.join(uploads).join(ranks, ranks.c.digest == uploads.c.digest))
        .where(runs.c.merged_folder.is_(None), ~IS_STALE)
        .group_by(runs.c.name)
        .having(sa.or_(is_complete, is_quiet))
        .order_by(sa.func.max(runs.c.updated_ns).desc())
    )
    with store.database.reading() as connection:
        names = connection.scalars(query).all()
    failure = None
    for name in names:
        try:
            merge_run(store, name)
        except NotFoundError:
            continue
        except Exception as error:  # One run must not keep the others unmerged.
            failure = error
    if failure:
        raise failure
