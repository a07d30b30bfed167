"""What the released version stored opens whole, with the folders that it read gone. The release itself writes it."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from contextlib import closing, suppress
from io import BytesIO
from pathlib import Path

import pytest
import sqlalchemy as sa

from npuscope.errors import InvalidInputError
from npuscope.store.database import Database
from npuscope.store.schema import captures
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser.local import ingest
from npuscope_parser.parsed import PARSER_VERSION
from npuscope_parser.receiving.cleaning import clean
from npuscope_parser.receiving.settings import Retention
from tests.support.languages import damage
from tests.support.mesh import SLOW_RANK, capture_folder, job, serving_parser, small_job  # noqa: F401
from tests.support.requirements import missing
from tests.support.servers import postgres, s3  # noqa: F401
from tests.support.waiting import wait_for

RELEASED = "ad3902d"
PROJECT = Path(__file__).parents[1]
# Reads one folder in place, twice under two names, and has another sent. Prints each table's rows in each run.
WRITE_STORE = """
import json, pathlib, sys
from contextlib import closing
from npuscope.client import Client
from npuscope.rpc.server import Listening
from npuscope.store.run_data import table_names
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_cli.serving.servers import running_services
from npuscope_collector.once import send_folder
from npuscope_parser.local import ingest
from npuscope_parser.parse import PARSER_VERSION

assert PARSER_VERSION == 3
data_dir, in_place, sent = map(pathlib.Path, sys.argv[1:])
with running_services(["parser"], StoreSettings(data_dir), Listening()) as listening:
    with Client.connect(str(listening.address)) as client:
        send_folder(client, sent, "sent", lambda *_: None)
with closing(Store(StoreSettings(data_dir))) as store:
    names = ["sent", *(ingest(store, in_place, name).run for name in ("local", "twin"))]
    rows = lambda run: {table: run.query(f"FROM {table} ORDER BY ALL").to_pylist() for table in table_names()}
    print(json.dumps({name: rows(store.open_run(name)) for name in names}))
"""
WRITE_PROBLEMS = """
import pathlib, sys
from contextlib import closing, suppress
from npuscope.errors import InvalidInputError
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser.local import ingest

data_dir, *folders = map(pathlib.Path, sys.argv[1:])
with closing(Store(StoreSettings(data_dir))) as store:
    for folder in folders:
        with suppress(InvalidInputError):
            ingest(store, folder)
"""


@pytest.fixture(scope="module")
def released_path(tmp_path_factory):
    archive = subprocess.run(["git", "archive", RELEASED, "lib", "services", "cli"], cwd=PROJECT, capture_output=True)
    if archive.returncode:
        missing(f"this checkout lacks the released commit {RELEASED}")
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(fileobj=BytesIO(archive.stdout)) as tar:
        tar.extractall(folder)
    return os.pathsep.join(map(str, [folder / "lib", folder / "cli", *(folder / "services").iterdir()]))


def record_a_secret(capture):
    path = capture / "profiler_metadata.json"
    metadata = json.loads(path.read_text())
    metadata.setdefault("ENV_VARIABLES", {})["PGPASSWORD"] = "hunter2"
    path.write_text(json.dumps(metadata))


def stored_rows(run, table, columns):
    return run.query(f"SELECT {', '.join(map(json.dumps, columns))} FROM {table} ORDER BY ALL").to_pylist()


def assert_whole(store, name, tables):
    for table, rows in tables.items():
        assert not rows or stored_rows(store.open_run(name), table, rows[0]) == rows, table


@pytest.mark.parametrize("kind", ["sqlite", "postgres and s3"])
def test_a_released_store_opens_whole(kind, released_path, job, copy_of, npuscope, tmp_path, request, monkeypatch):  # noqa: F811
    if kind != "sqlite":
        shared = request.getfixturevalue("postgres").new_database() | request.getfixturevalue("s3").new_folder()
        for name, value in shared.items():
            monkeypatch.setenv(name, value)
    data_dir, sent = tmp_path / "store", copy_of("text-level2")
    record_a_secret(capture_folder(job, 0))
    command = [sys.executable, "-P", "-c", WRITE_STORE, data_dir, job, sent]
    written = subprocess.run(command, env=os.environ | {"PYTHONPATH": released_path}, capture_output=True, text=True)
    assert written.returncode == 0, written.stderr
    before = json.loads(written.stdout)
    assert "hunter2" in written.stdout
    for tables in before.values():
        tables["settings"] = [row for row in tables["settings"] if row["name"] != "PGPASSWORD"]
    shutil.rmtree(job)
    shutil.rmtree(sent)

    if kind != "sqlite":
        with closing(Database(StoreSettings(data_dir))) as database:
            database.migrate()
    for name, culprit in (("local", SLOW_RANK), ("sent", 5)):
        assert npuscope.json("report", "--run", name)["causes"][0]["ranks"] == [culprit]
    with serving_parser(data_dir) as parser:

        def versions():
            with parser.store.database.reading() as connection:
                return sorted(connection.scalars(sa.select(captures.c.parser_version)))

        # Only what was sent can be parsed again.
        wait_for(lambda: versions() == [3] * 4 + [PARSER_VERSION] * 2)
        assert parser.ranks_by_run() == {"local": 4, "twin": 4, "sent": 2}
        assert_whole(parser.store, "local", before["local"])
        npuscope("runs", "delete", "local")
        clean(parser.store, Retention())
        assert_whole(parser.store, "twin", before["twin"])
        with parser.store.files.holding():
            keys = [file.key for tree in ("captures", "merged") for file in parser.store.files.list_tree(tree)]
            assert not any(b"hunter2" in path.read_bytes() for path in parser.store.files.fetch(keys))
        kernel_count = parser.store.open_run("sent").rows("SELECT count(*) FROM kernels")
        assert kernel_count == [(len(before["sent"]["kernels"]),)]


def test_released_problems_get_the_kinds_that_a_new_parse_gives(released_path, job, data, tmp_path):  # noqa: F811
    damage(job)
    folders = [job, data / "raw-synthetic-hccl", data / "raw-unfinished"]
    command = [sys.executable, "-P", "-c", WRITE_PROBLEMS, tmp_path / "old", *folders]
    written = subprocess.run(command, env=os.environ | {"PYTHONPATH": released_path}, capture_output=True, text=True)
    assert written.returncode == 0, written.stderr

    kinds = []
    for name in ("old", "new"):
        with closing(Store(StoreSettings(tmp_path / name))) as store:
            for folder in folders if name == "new" else ():
                with suppress(InvalidInputError):
                    ingest(store, folder)
            with store.database.reading() as connection:
                kinds.append(dict(connection.execute(sa.text("SELECT message, kind FROM problems")).all()))

    old, new = ({message: found[message] for message in kinds[0].keys() & kinds[1].keys()} for found in kinds)
    assert old == new
    assert {"missing_file", "unreadable_file", "unreadable_capture", "damaged", "unverified_format"} <= {*old.values()}
    assert all(kinds[0].values())
