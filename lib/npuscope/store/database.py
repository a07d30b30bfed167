"""Opens the database, and keeps its schema current."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from npuscope.environment import require_cluster_extra
from npuscope.errors import UnavailableError
from npuscope.store import control_schema  # noqa: F401 (it adds its tables to the metadata)
from npuscope.store.schema import REVISION, metadata
from npuscope.store.settings import StoreSettings

if TYPE_CHECKING:
    from alembic.config import Config

_LOCK_TIMEOUT_S = 60
_RETRY_PAUSE_S = 0.01
# PostgreSQL's codes for a missing privilege, a read-only server and a transaction that was idle too long.
_REFUSALS = {"42501", "25006", "25P03"}
_alembic_version = sa.Table("alembic_version", sa.MetaData(), sa.Column("version_num", sa.String(32), primary_key=True))


class Database:
    def __init__(self, settings: StoreSettings) -> None:
        _make_private(settings)
        self._writer = threading.Lock()
        self._is_shared = settings.database_url is not None
        if settings.database_url:
            require_cluster_extra("DATABASE_URL", "psycopg")
            from npuscope.store import postgres

            # Its URL holds a password, and the driver's errors name the host.
            self._name = "the database"
            self._engine = postgres.create_engine(settings.database_url)
            self._begin_reading, self._begin_writing = postgres.BEGIN_READING, postgres.begin_writing(_LOCK_TIMEOUT_S)
        else:
            self._name = f"the database {settings.sqlite_path}"
            self._engine = _create_sqlite_engine(settings.sqlite_path)
            self._begin_reading, self._begin_writing = "BEGIN", "BEGIN IMMEDIATE"

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """A transaction that sees one state of the database."""
        with self._transaction(self._begin_reading) as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """A transaction that no other writer runs beside."""
        with self._turn_to_write(), self._transaction(self._begin_writing) as connection:
            yield connection

    def prepare(self) -> None:
        """Creates or upgrades the schema. PostgreSQL's is upgraded only on request, as older versions may use it."""
        with self.reading() as connection:
            revision = _stored_revision(connection)
        if revision == REVISION:
            return
        if self._is_shared and revision is not None and revision < REVISION:
            raise UnavailableError(f"the database has schema {revision} and needs {REVISION}: run npuscope migrate")
        self.migrate()

    def migrate(self) -> str | None:
        """Returns the revision that it found."""
        with self.writing() as connection:
            revision = _stored_revision(connection)
            if revision is None:
                metadata.create_all(connection)
                _alembic_version.create(connection, checkfirst=True)
                connection.execute(_alembic_version.insert().values(version_num=REVISION))
            elif revision != REVISION:
                run_migrations(connection)
        return revision

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _turn_to_write(self) -> Iterator[None]:
        """SQLite makes a second writer sleep and try again, so this process's writers queue here instead."""
        if not self._writer.acquire(timeout=_LOCK_TIMEOUT_S):
            raise UnavailableError(f"{self._name} cannot be used: another writer holds its lock")
        try:
            yield
        finally:
            self._writer.release()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        try:
            with self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except sa.exc.TimeoutError as error:
            raise UnavailableError(f"{self._name} cannot be used: every connection to it is busy") from error
        except sa.exc.DBAPIError as error:
            is_refusal = getattr(error.orig, "sqlstate", None) in _REFUSALS
            cannot_connect = error.statement is None and not isinstance(error, sa.exc.IntegrityError)
            if isinstance(error, sa.exc.OperationalError) or is_refusal or cannot_connect:
                raise UnavailableError(f"{self._name} cannot be used: {error.orig}") from error
            raise


def alembic_config(connection: sa.Connection) -> Config:
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "npuscope.store:migrations")
    return config


def run_migrations(connection: sa.Connection) -> None:
    from alembic import command, util

    try:
        command.upgrade(alembic_config(connection), "head")
    except util.CommandError as error:
        raise UnavailableError(f"the store was written by a newer npuscope: {error}") from error


def _stored_revision(connection: sa.Connection) -> str | None:
    if not sa.inspect(connection).has_table(_alembic_version.name):
        return None
    revision: str | None = connection.scalar(sa.select(_alembic_version.c.version_num))
    return revision


def _make_private(settings: StoreSettings) -> None:
    """Profiles hold host addresses and users' paths. The data folder may be the user's own, so it keeps its mode."""
    settings.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not settings.database_url and not settings.sqlite_path.exists():
        # SQLite gives its other files the mode of this one.
        settings.sqlite_path.touch(mode=0o600)
    folders = [settings.data_dir / name for name in ("files", "scratch", "cache")]
    for path in (*folders, *settings.data_dir.glob(f"{settings.sqlite_path.name}*")):
        # It may be absent, another user's, or on a read-only mount.
        with suppress(OSError):
            if (mode := path.stat().st_mode) & 0o077:
                path.chmod(mode & 0o7700)


def _create_sqlite_engine(path: Path) -> sa.Engine:
    url = sa.URL.create("sqlite", database=str(path))
    engine = sa.create_engine(url, connect_args={"timeout": _LOCK_TIMEOUT_S, "isolation_level": None})
    sa.event.listen(engine, "connect", _set_up_sqlite)
    return engine


def _set_up_sqlite(connection: sqlite3.Connection, _: object) -> None:
    connection.execute("PRAGMA foreign_keys = ON")
    # Of two that switch a new database to WAL together, SQLite refuses one at once, whatever its timeout.
    deadline = time.monotonic() + _LOCK_TIMEOUT_S
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(_RETRY_PAUSE_S)
        else:
            return
