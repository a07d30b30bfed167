"""A job's secrets are not stored, and go from the runs that have them."""

import json
import sqlite3
from contextlib import closing, contextmanager

import pytest

from npuscope.store.bucket.cache import Cache
from npuscope.store.bucket.s3 import S3Files
from npuscope.store.schema import captures
from npuscope.store.scrubbing import kept_settings, scrub_stored_runs
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.tables import all_tables
from npuscope.tables.job import SETTINGS
from npuscope.tables.schema import Home
from npuscope_parser.local import ingest
from npuscope_parser.parsed import PARSER_VERSION
from npuscope_parser.storing.merging import merge_run
from tests.support.exports import rows
from tests.support.planted import plant, span

SECRETS = {"PGPASSWORD": "hunter2a", "OBS_SK": "hunter2b", "http_proxy": "http://me:hunter2c@proxy", "X": "hunter2d"}
HIDDEN = [{"kind": "environment", "name": name, "value": value} for name, value in SECRETS.items()]
KEPT = [
    {"kind": "environment", "name": "HCCL_ALGO", "value": "level0:ring"},
    {"kind": "profiler", "name": "with_stack", "value": "true"},
]


def holders(folder):
    return [path for path in folder.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()]


def plant_secrets(store, *settings):
    run = plant(store, {n: {"kernels": [span(0, 1, name="k")], "settings": each} for n, each in enumerate(settings)})
    merge_run(store, run.name)
    return store.open_run(run.name)


@contextmanager
def from_the_released_parser(store):
    def set_version(version):
        with store.database.writing() as connection:
            connection.execute(captures.update().values(parser_version=version))

    set_version(3)
    yield
    set_version(PARSER_VERSION)


def scrub(store):
    with from_the_released_parser(store):
        scrub_stored_runs(store.database, store.files, store.settings)


@pytest.mark.parametrize("profile", ["text-level0", "db-level0", "raw-llm"])
def test_only_listed_variables_are_stored(profile, copy_of, store):
    variables, job = SECRETS | {"HCCL_ALGO": "level0:ring"}, copy_of(profile)
    for path in job.rglob("ascend_pytorch_profiler*.db"):
        with closing(sqlite3.connect(path, autocommit=True)) as database:
            database.execute("DELETE FROM META_DATA WHERE name = 'ENV_VARIABLES'")
            database.execute("INSERT INTO META_DATA VALUES ('ENV_VARIABLES', ?)", [json.dumps(variables)])
    for path in job.rglob("profiler_info*.json") if profile != "db-level0" else ():
        path.with_name("profiler_metadata.json").write_text(json.dumps({"ENV_VARIABLES": variables}))
    run = store.open_run(ingest(store, job).run)
    assert set(rows(run, "settings", "name, value", "kind = 'environment'")) == {("HCCL_ALGO", "level0:ring")}
    assert holders(store.settings.data_dir) == []


def test_a_stored_run_loses_its_secrets_and_nothing_else(each_file_store, tmp_path):
    compact = [table for table in all_tables().values() if table.home is Home.COMPACT]
    with closing(Store(StoreSettings(tmp_path))) as store:
        run, only_secrets = plant_secrets(store, HIDDEN + KEPT, HIDDEN, KEPT), plant_secrets(store, HIDDEN)
        before = run.unmerged_rows(compact, run.captures)
        assert holders(tmp_path)
        expected = [{"rank": rank} | row for rank in (0, 2) for row in KEPT]
        assert kept_settings(before[SETTINGS]).to_pylist() == expected
        scrub(store)
        assert holders(tmp_path) == []
        assert run.unmerged_rows(compact, run.captures) == before | {SETTINGS: SETTINGS.of_rows(expected)}
        assert run.query("FROM settings").to_pylist() == expected
        assert only_secrets.rows("FROM settings") == []
        # With S3, those reads have fetched what the bucket holds now.
        assert holders(tmp_path) == []


def test_a_scrub_that_cannot_write_is_done_later_and_passes_over_a_damaged_file(store, monkeypatch):
    plant_secrets(store, HIDDEN)
    (damaged := store.settings.data_dir / "files/captures/0/3/compact.arrow").parent.mkdir(parents=True)
    damaged.write_bytes(b"cut short")

    def full_disk(_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(store.files, "put", full_disk)
        scrub(store)
    assert holders(store.settings.data_dir)
    scrub(store)
    assert holders(store.settings.data_dir) == []


def test_a_cache_from_before_the_scrub_is_emptied_once(use, s3, tmp_path):
    use(s3.new_folder())
    for is_kept in (False, True):
        (cached,) = Cache(tmp_path, 1 << 20, "source").fetch(["compact.arrow"], lambda _, file: file.write(b"rows"))
        S3Files(StoreSettings(tmp_path).s3, tmp_path)
        assert cached.exists() == is_kept
