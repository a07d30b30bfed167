import shutil
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from npuscope.store.schema import captures, runs
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser.local import ingest
from npuscope_parser.storing.deletion import delete_run
from npuscope_parser.storing.placement import mark_stale, place_stale
from npuscope_simulator import simulate, write_text
from tests.support.mesh import SMALL_JOB, capture_folder
from tests.support.servers import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", "postgres"])
def store(request, tmp_path):
    shared = request.getfixturevalue("postgres").new_database() if request.param == "postgres" else {}
    with closing(Store(StoreSettings(tmp_path / "store", database_url=shared.get("NPUSCOPE_DATABASE_URL")))) as opened:
        yield opened


def revisions(store):
    with store.database.reading() as connection:
        return dict(connection.execute(sa.select(runs.c.name, runs.c.revision)).all())


@pytest.mark.parametrize("name", [None, "nightly"])
def test_a_kept_run_changes_only_by_its_deletion(store, job, small_job, name):
    ingest(store, job, name)
    (revision,) = revisions(store).values()
    shutil.rmtree(job)
    write_text(simulate(replace(SMALL_JOB, first_step=500)), job)
    newer = ingest(store, job, name).run
    before = revisions(store)
    (kept,) = before.keys() - {newer}

    # As when a new version parses every capture again.
    with store.database.writing() as connection:
        mark_stale(connection, connection.scalars(sa.select(captures.c.digest)).all())
        place_stale(connection)
    assert revisions(store) == before
    shutil.copytree(capture_folder(small_job, 0), job / "one-capture-of-it")
    ingest(store, job, name)
    assert revisions(store)[kept] == revision

    for run in revisions(store):
        delete_run(store, run)
    assert store.files.list_tree("captures") == []
