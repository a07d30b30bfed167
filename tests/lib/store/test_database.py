"""The same behaviour on SQLite and PostgreSQL."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from npuscope.errors import NotFoundError, UnavailableError
from npuscope.store import database as database_module
from npuscope.store.database import Database, run_migrations
from npuscope.store.schema import REVISION, captures, metadata
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from tests.support.servers import DATABASE_PASSWORD, free_port


@pytest.fixture
def database(each_database, store):
    return store.database


def add_capture(connection, digest):
    connection.execute(captures.insert().values(digest=digest, parser_version=1, row_counts={}))


def count_captures(connection):
    return connection.scalar(sa.select(sa.func.count()).select_from(captures))


def test_writers_of_separate_replicas_take_turns(each_database, tmp_path):
    start = threading.Barrier(4)

    def replica(_):
        start.wait()
        with closing(Store(StoreSettings(tmp_path))) as own:
            for _ in range(10):
                with own.database.writing() as connection:
                    add_capture(connection, str(count_captures(connection)))

    Store(StoreSettings(tmp_path)).close()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(replica, range(4)))
    with closing(Database(StoreSettings(tmp_path))) as database, database.reading() as connection:
        assert sorted(map(int, connection.scalars(sa.select(captures.c.digest)))) == list(range(40))


def test_replicas_that_start_together_create_one_schema(each_database, tmp_path):
    start = threading.Barrier(4)

    def replica(_):
        start.wait()
        with closing(Store(StoreSettings(tmp_path))) as own, own.database.reading() as connection:
            return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalars().all()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(replica, range(4))) == [[REVISION]] * 4


def test_a_reader_sees_one_state(database):
    with database.reading() as reader:
        assert count_captures(reader) == 0
        with database.writing() as writer:
            add_capture(writer, "a")
        assert count_captures(reader) == 0
    with database.reading() as reader:
        assert count_captures(reader) == 1


def test_a_failed_write_leaves_nothing_and_frees_the_lock(database):
    def write_twice():
        with database.writing() as connection:
            add_capture(connection, "a")
            add_capture(connection, "a")

    with pytest.raises(sa.exc.IntegrityError):
        write_twice()
    with database.writing() as connection:
        assert count_captures(connection) == 0


@pytest.mark.parametrize("is_same_process", [True, False])
def test_a_writer_that_waits_too_long_is_told_to_retry(each_database, tmp_path, monkeypatch, is_same_process):
    monkeypatch.setattr(database_module, "_LOCK_TIMEOUT_S", 1)
    settings = StoreSettings(tmp_path)
    with closing(Database(settings)) as database, closing(Database(settings)) as other, database.writing():  # noqa: SIM117
        with pytest.raises(UnavailableError, match="lock"), (database if is_same_process else other).writing():
            pass


def test_a_new_database_opens_while_another_process_is_setting_it_up(tmp_path):
    with closing(sqlite3.connect(tmp_path / "npuscope.db", isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.3, other.execute, ["COMMIT"])
        release.start()
        with closing(Database(StoreSettings(tmp_path))) as database, database.reading() as connection:
            assert connection.exec_driver_sql("PRAGMA journal_mode").scalar() == "wal"
        release.join()


def test_the_migrations_build_todays_schema(each_database, tmp_path):
    with closing(Database(StoreSettings(tmp_path))) as database, database.writing() as connection:
        run_migrations(connection)
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == REVISION
        assert compare_metadata(context, metadata) == []


def test_a_name_with_nul_is_only_not_found(each_database, store):
    with pytest.raises(NotFoundError):
        store.open_run("a\0b")


def test_postgres_is_upgraded_only_on_request(postgres, use, tmp_path, npuscope):
    use(postgres.new_database())
    assert "has been created" in npuscope("migrate").stdout
    assert f"was already at revision {REVISION}" in npuscope("migrate").stdout
    for revision, advice in (("0000", "run npuscope migrate"), ("9999", "newer npuscope")):
        with closing(Database(StoreSettings(tmp_path))) as database, database.writing() as connection:
            connection.exec_driver_sql(f"UPDATE alembic_version SET version_num = '{revision}'")
        with pytest.raises(UnavailableError, match=advice):
            Store(StoreSettings(tmp_path))


def test_a_user_who_may_only_read_can_open_the_store(postgres, use, tmp_path):
    name = use(postgres.new_database())["NPUSCOPE_DATABASE_URL"].rpartition("/")[2]
    Store(StoreSettings(tmp_path)).close()
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{DATABASE_PASSWORD}' IN ROLE pg_read_all_data")
    with closing(Store(StoreSettings(tmp_path, database_url=postgres.url(name, user=name)))) as store:
        with store.database.reading() as connection:
            assert count_captures(connection) == 0
        with pytest.raises(UnavailableError, match="permission denied"), store.database.writing() as connection:
            add_capture(connection, "a")


def test_cut_connections_are_replaced(postgres, use, tmp_path):
    name = use(postgres.new_database())["NPUSCOPE_DATABASE_URL"].rpartition("/")[2]
    cut = f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = '{name}'"

    def write_while_cut():
        with store.database.writing() as connection:
            add_capture(connection, "a")
            postgres.execute(cut)

    with closing(Store(StoreSettings(tmp_path))) as store:
        postgres.execute(cut)
        with store.database.writing() as connection:
            add_capture(connection, "b")
        with pytest.raises(UnavailableError):
            write_while_cut()
        with store.database.reading() as connection:
            assert count_captures(connection) == 1


def test_a_database_file_that_cannot_be_opened_is_named(tmp_path):
    # Unlike a read-only folder, this stops root too.
    (tmp_path / "npuscope.db").mkdir()
    with pytest.raises(UnavailableError, match="cannot be used") as raised:
        Store(StoreSettings(tmp_path))
    assert str(tmp_path / "npuscope.db") in str(raised.value)


def test_a_failed_connection_does_not_show_the_password(postgres, tmp_path):
    url = postgres.url("postgres")
    for wrong in (
        url.replace(DATABASE_PASSWORD, DATABASE_PASSWORD + "x"),
        url.replace(f":{postgres.port}/", f":{free_port()}/"),
        url + "?no_such_option=1",
    ):
        with pytest.raises(UnavailableError, match="the database cannot be used") as raised:
            Store(StoreSettings(tmp_path, database_url=wrong))
        assert DATABASE_PASSWORD not in f"{raised.value} {raised.value.__cause__}"


def test_a_frozen_writer_loses_its_lock_and_its_changes(postgres, use, tmp_path, monkeypatch):
    use(postgres.new_database())

    def freeze_until_another_has_written():
        with frozen.database.writing() as connection:
            add_capture(connection, "frozen")
            with other.database.writing() as second:
                add_capture(second, "other")

    with closing(Store(StoreSettings(tmp_path))) as other:
        monkeypatch.setattr(database_module, "_LOCK_TIMEOUT_S", 1)
        with closing(Store(StoreSettings(tmp_path))) as frozen, pytest.raises(UnavailableError):
            freeze_until_another_has_written()
        with other.database.reading() as connection:
            assert connection.scalars(sa.select(captures.c.digest)).all() == ["other"]
