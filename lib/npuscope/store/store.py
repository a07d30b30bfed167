"""The handle that services hold on the store."""

from contextlib import ExitStack
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import Any

import pyarrow as pa
import sqlalchemy as sa

from npuscope.errors import NotFoundError, RunChangedError
from npuscope.problems.messages import stored_problem
from npuscope.runs.references import PIN
from npuscope.store.arriving import is_arriving
from npuscope.store.consistency import comparable_steps, distant_captures
from npuscope.store.control_schema import nodes
from npuscope.store.database import Database
from npuscope.store.files import open_files, scratch_folder
from npuscope.store.pairing import check_pair, pair
from npuscope.store.run_data import RunData, StoredCapture
from npuscope.store.schema import capture_rows, captures, received, runs, uploads
from npuscope.store.scrubbing import scrub_stored_runs
from npuscope.store.settings import StoreSettings
from npuscope.tables.job import PROBLEMS, RANKS
from npuscope.tables.schema import Table
from npuscope.tables.steps import STEPS
from npuscope.v1.run_pb2 import Problem

NEWEST_FIRST = (runs.c.updated_ns.desc(), runs.c.end_ns.desc().nulls_last(), runs.c.name)
_CACHED_RUNS = 4


class Store:
    def __init__(self, settings: StoreSettings) -> None:
        self.settings = settings
        self.database = Database(settings)
        self.database.prepare()
        self.files = open_files(settings)
        check_pair(self.database, self.files, settings)
        # In S3 it would take too long here, so the parser does it.
        if settings.s3 is None:
            scrub_stored_runs(self.database, self.files, settings)
        self._load_cached = lru_cache(_CACHED_RUNS)(self._load)
        self._open = ExitStack()
        self._open.callback(self.database.close)

    @cached_property
    def id(self) -> str:
        """Only for writers: the first to ask gives the store its id. Ask before writing any file."""
        return pair(self.database, self.files, self.settings)

    @cached_property
    def writer(self) -> str:
        """The name of a scratch folder that exists for as long as this process has the store open."""
        return self._open.enter_context(scratch_folder(self.settings)).name

    def open_run(self, reference: str = "") -> RunData:
        """The run as it is now. `find_run` says how to name it."""
        with self.database.reading() as connection:
            run = find_run(connection, reference)
            arriving = is_arriving(connection, run)
        # The same captures, stored again, have the same revision but other files.
        cache_key = run.name, run.updated_ns, run.merged_folder, arriving
        try:
            return self._load_cached(uid_of(run), run.revision, *cache_key)
        except RunChangedError, NotFoundError:
            # It changed between the two reads.
            return self.open_run(reference)

    def close(self) -> None:
        self._open.close()

    def _load(self, uid: str, revision: str, *_cache_key: object) -> RunData:
        with self.database.reading() as connection:
            run = find_run(connection, f"{uid}{PIN}{revision}")
            arriving = is_arriving(connection, run)
            tables = {table: _read_table(connection, table, run.id) for table in capture_rows}
            stored, problems = _read_captures(connection, run.id), _read_problems(connection, run.id)
        labels = {capture.rank: capture.label for capture in stored}
        tables[STEPS], uncompared = comparable_steps(tables[STEPS], tables[RANKS], labels)
        problems += uncompared + distant_captures(tables[RANKS], labels)
        return RunData(
            name=run.name,
            uid=uid,
            revision=run.revision,
            merged_folder=run.merged_folder,
            is_arriving=arriving,
            captures=stored,
            problems=sorted(problems, key=lambda problem: (problem.path, problem.message)),
            database_tables=tables,
            files=self.files,
        )


def find_run(connection: sa.Connection, reference: str) -> sa.Row[Any]:
    """By its name or uid, with or without `@revision`. An empty reference is the run that last changed."""
    # A name may hold an @ of its own.
    if run := _named(connection, reference):
        return run
    name, _, revision = reference.rpartition(PIN)
    if not (name and (run := _named(connection, name))):
        raise NotFoundError(f"there is no run named {reference}" if reference else "the store holds no run yet")
    if run.revision != revision:
        raise RunChangedError(f"run {run.name} is at revision {run.revision}, not {revision}")
    return run


def uid_of(run: sa.Row[Any]) -> str:
    """During an upgrade, a parser of the older version can still add a run without one."""
    return str(run.uid or run.name)


def _named(connection: sa.Connection, name: str) -> sa.Row[Any] | None:
    if not name:
        return connection.execute(sa.select(runs).order_by(*NEWEST_FIRST).limit(1)).first()
    query = sa.select(runs).where((runs.c.name == name) | (runs.c.uid == name))
    return connection.execute(query.order_by(runs.c.uid != name)).first()


def _in_run[Query: sa.Select[*tuple[Any, ...]]](query: Query, rows: sa.Table, run_id: int) -> Query:
    return query.join_from(rows, uploads, uploads.c.digest == rows.c.digest).where(uploads.c.run_id == run_id)


def _read_table(connection: sa.Connection, table: Table, run_id: int) -> pa.Table:
    rows = capture_rows[table]
    columns = [rows.c[name] for name in table.schema.names]
    found = connection.execute(_in_run(sa.select(*columns), rows, run_id)).all()
    if not found:
        return table.empty()
    # Sorted here, since databases disagree on the order of text and of nulls.
    order = [(name, "ascending") for name in table.schema.names]
    return pa.table(list(map(list, zip(*found, strict=True))), schema=table.schema).sort_by(order)


def _read_captures(connection: sa.Connection, run_id: int) -> list[StoredCapture]:
    ranks = capture_rows[RANKS]
    sender = (
        uploads.c.node,
        uploads.c.node.in_(sa.select(nodes.c.name)),
        sa.select(received.c.device_id).where(received.c.digest == ranks.c.digest).scalar_subquery(),
    )
    query = sa.select(ranks.c.rank, uploads.c.label, ranks.c.digest, captures.c.folder, captures.c.row_counts, *sender)
    query = _in_run(query, ranks, run_id).join(captures, captures.c.digest == ranks.c.digest).order_by(ranks.c.rank)
    return [StoredCapture(*row) for row in connection.execute(query)]


def _read_problems(connection: sa.Connection, run_id: int) -> list[Problem]:
    problems = capture_rows[PROBLEMS]
    query = _in_run(sa.select(uploads.c.label, problems), problems, run_id)
    return [
        stored_problem(PurePosixPath(row.label, row.path).as_posix(), row.rank, row.message, row.kind, row.phrase)
        for row in connection.execute(query)
    ]
