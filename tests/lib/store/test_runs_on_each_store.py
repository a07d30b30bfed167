"""A run gives the same answers from SQLite or PostgreSQL, and from a folder or S3."""

from contextlib import closing

import pytest

from npuscope.client import Client
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.tables import all_tables
from npuscope.tables.schema import Home
from npuscope.v1.diagnosis_pb2 import DiagnoseRequest
from npuscope_parser.local import ingest
from npuscope_parser.storing.deletion import delete_run
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_tuner.service import tuner_service
from tests.support.planted import MS, group, plant, span


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    write_text(simulate(Job(dp=2, tp=2, pp=1, steps=2, faults=(Fault(FaultKind.SLOW_COMPUTE, ranks=(3,)),))), folder)
    return folder


def answers(store, name):
    run = store.open_run(name)
    tables = {
        table.name: run.query(f"FROM {table.name}" + ("" if table.home is Home.DATABASE else " ORDER BY ALL"))
        for table in all_tables().values()
    }
    return tables, Client.in_process([tuner_service(store)]).tuner.Diagnose(DiagnoseRequest(run=name))


@pytest.fixture(scope="module")
def embedded_answers(job, shared_store):
    return answers(shared_store, ingest(shared_store, job, "same").run)


def test_a_run_is_stored_read_and_deleted(embedded_answers, each_database, each_file_store, use, job, tmp_path):
    use({"NPUSCOPE_CACHE_MIB": "0"})
    with closing(Store(StoreSettings(tmp_path))) as store:
        assert ingest(store, job, "same").run == ingest(store, job, "same").run == "same"
        tables, diagnosis = answers(store, "same")
        assert (tables, diagnosis) == embedded_answers
        assert [list(cause.ranks) for cause in diagnosis.causes] == [[3]]
        delete_run(store, "same")
        assert store.files.list_tree("captures") + store.files.list_tree("merged") == []


def test_a_replica_needs_nothing_from_anothers_disk(postgres, s3, use, tmp_path):
    use(postgres.new_database() | s3.new_folder() | {"NPUSCOPE_CACHE_MIB": "0"})
    groups = [group(key, [0], 0) for key in ("a", "B", "nul\0")]
    with closing(Store(StoreSettings(tmp_path / "writer"))) as writer:
        plant(writer, {0: {"kernels": [span(0, 7, name="MatMul")], "groups": groups}})
    with closing(Store(StoreSettings(tmp_path / "reader"))) as reader:
        run = reader.open_run()
        assert run.rows("SELECT kernels.duration_ns FROM kernels JOIN kernel_sums USING (rank)") == [(7 * MS,)]
        assert [row.group_key for row in run.rows("FROM groups")] == ["B", "a", "nul\N{REPLACEMENT CHARACTER}"]
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []
