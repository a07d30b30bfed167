import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import sqlalchemy as sa

from npuscope.store.schema import captures, received, runs
from npuscope.v1 import upload_pb2 as api
from npuscope.workers.embedded import EmbeddedRunner
from npuscope.workers.roles import PARSE
from npuscope.workers.tasks import Task
from npuscope_collector.once import send_folder
from npuscope_parser.parsed import PARSER_VERSION
from npuscope_parser.parsing import executor, tasks
from npuscope_parser.receiving.cleaning import clean
from npuscope_parser.receiving.settings import Retention
from npuscope_simulator import simulate, write_text
from tests.support.mesh import SMALL_JOB, capture_folder, serving_parser
from tests.support.poison import parse_or_die
from tests.support.waiting import wait_for


def column(parser, selected):
    with parser.store.database.reading() as connection:
        return connection.scalars(sa.select(selected)).all()


def stored_files(parser):
    return [file.key for tree in ("received", "captures", "merged") for file in parser.store.files.list_tree(tree)]


def test_sending_twice_changes_nothing_and_a_complete_run_is_merged(parser, job):
    (name,) = set(parser.collect(job).runs)
    wait_for(lambda: parser.store.open_run().merged_folder)
    before = parser.client.runs(), stored_files(parser)
    assert parser.collect(job, node="another").runs == [name] * 4
    assert send_folder(parser.client, job, None, lambda *_: None).run == name
    assert (parser.client.runs(), stored_files(parser)) == before


def test_a_capture_that_kills_its_worker_fails_alone_and_can_be_sent_again(tmp_path, job, monkeypatch):
    runner = EmbeddedRunner({"parse": replace(PARSE, concurrency=1)})
    with serving_parser(tmp_path / "server", runner) as parser:
        with monkeypatch.context() as patch:
            patch.setattr(executor, "PARSE_CAPTURES", Task(PARSE, parse_or_die))
            collected = parser.collect(job)
        run = parser.store.open_run()
        assert run.ranks == [0, 2, 3]
        assert [(problem.path, problem.rank) for problem in run.problems] == [(capture_folder(job, 1).name, 1)]
        assert "signal 9" in collected.problems[0].message
        assert collected.problems[0].message == run.problems[0].message
        assert parser.collect(job).problems == []
        assert (parser.store.open_run().ranks, parser.store.open_run().problems) == ([0, 1, 2, 3], [])


def with_huge_number(payload):
    result = tasks.parse(payload)
    for outcome in result.values():
        (row,) = outcome["parsed"]["database_rows"]["ranks"]
        row["level"] = 2**70 if row["rank"] == 1 else row["level"]
    return result


def test_rows_that_the_database_refuses_fail_only_their_capture(parser, job, monkeypatch):
    monkeypatch.setattr(executor, "PARSE_CAPTURES", Task(PARSE, with_huge_number))
    (problem,) = parser.collect(job).problems
    assert "the database refused its rows" in problem.message
    assert parser.store.open_run().ranks == [0, 2, 3]


def test_a_capture_that_kills_its_worker_fails_no_other_of_its_batch(tmp_path, job, monkeypatch):
    monkeypatch.setattr(executor, "PARSE_CAPTURES", Task(PARSE, parse_or_die))
    runner, batch_sizes = EmbeddedRunner({"parse": replace(PARSE, concurrency=1)}), []
    submit = runner.submit

    def counting(task, payload, **options):
        batch_sizes.append(len(payload.get("captures", ())))
        return submit(task, payload, **options)

    monkeypatch.setattr(runner, "submit", counting)
    monkeypatch.setattr(runner, "capacity", lambda _: 0)
    with serving_parser(tmp_path / "server", runner) as parser, ThreadPoolExecutor() as pool:
        collecting = pool.submit(parser.collect, job)
        wait_for(lambda: column(parser, received.c.state) == ["queued"] * 4)
        monkeypatch.setattr(runner, "capacity", lambda _: 1)
        (problem,) = collecting.result().problems
        assert "signal 9" in problem.message
        assert parser.store.open_run().ranks == [0, 2, 3]
    assert [size for size in batch_sizes if size] == [2, 1, 1, 1, 1, 1, 1, 1]


def test_a_dead_parsers_lease_lapses_and_one_that_always_lapses_fails(parser, job):
    parser.collect(job)
    first, second, *_ = column(parser, received.c.digest)
    with parser.store.database.writing() as connection:
        for digest, lease_count in ((first, 1), (second, 25)):
            lapsing = {"state": "queued", "lease_count": lease_count, "leased_until_ns": time.time_ns() + 3 * 10**8}
            connection.execute(received.update().where(received.c.digest == digest), lapsing)
        connection.execute(captures.update().where(captures.c.digest == second), {"row_counts": {}})
    wait_for(lambda: sorted(column(parser, received.c.state)) == ["failed", "parsed", "parsed", "parsed"])
    assert "the parser stopped" in parser.store.open_run().problems[0].message


def test_a_newer_version_parses_the_kept_files_again(tmp_path, job):
    with serving_parser(tmp_path / "server") as parser:
        parser.collect(job)
        (old,) = parser.client.runs()
        with parser.store.database.writing() as connection:
            connection.execute(captures.update(), {"parser_version": PARSER_VERSION - 1})
        old_folders = set(column(parser, captures.c.folder))
    shutil.rmtree(job)
    with serving_parser(tmp_path / "server") as parser:
        wait_for(lambda: column(parser, captures.c.parser_version) == [PARSER_VERSION] * 4)
        wait_for(lambda: parser.store.open_run().merged_folder)
        (new,) = parser.client.runs()
        assert (new.name, new.rank_count) == (old.name, 4)
        clean(parser.store, Retention())
        folders = {file.key.rpartition("/")[0] for file in parser.store.files.list_tree("captures")}
        assert (len(folders), folders & old_folders) == (4, set())
        assert parser.store.open_run().rows("SELECT count(DISTINCT rank) FROM kernels") == [(4,)]


def test_retention_is_opt_in_and_deletes_the_oldest_first(parser, job, tmp_path):
    write_text(simulate(replace(SMALL_JOB, seed=9)), tmp_path / "second")
    parser.collect(job, run="old")
    parser.collect(tmp_path / "second", run="new")
    wait_for(lambda: all(column(parser, runs.c.merged_folder)))
    on_disk = sum(path.stat().st_size for path in (parser.store.settings.data_dir / "files").rglob("*.*"))
    assert clean(parser.store, Retention(abandon_after_s=0)) == []
    assert clean(parser.store, Retention(max_age_s=3600, max_bytes=on_disk)) == []
    assert clean(parser.store, Retention(max_bytes=on_disk - 1)) == ["old"]
    assert clean(parser.store, Retention(max_bytes=1)) == []
    assert clean(parser.store, Retention(max_age_s=0.001)) == ["new"]
    assert stored_files(parser) == []


def test_abandoned_uploads_are_always_cleaned(tmp_path):
    with serving_parser(tmp_path, clean_interval_s=0.1, retention=Retention(abandon_after_s=1)) as parser:
        files = [api.UploadFile(path="trace_view.json", size_bytes=100, sha256="0" * 64)]
        upload = parser.client.uploads.StartUpload(api.StartUploadRequest(label="a", files=files)).upload
        parser.client.uploads.SendPart(api.SendPartRequest(digest=upload.digest, size_bytes=4, data=b"part"))
        assert len(stored_files(parser)) == 1
        wait_for(lambda: not stored_files(parser))
        assert column(parser, received.c.digest) == []


def test_cleaning_removes_a_killed_processs_scratch_folder_and_none_of_the_users(store):
    program = """
import os
from npuscope.store.files import scratch_folder
from npuscope.store.settings import StoreSettings
with scratch_folder(StoreSettings.for_server()):
    os._exit(0)
"""
    scratch = store.settings.data_dir / "scratch"
    subprocess.run([sys.executable, "-c", program], env=os.environ | store.settings.worker_environment(), check=True)
    mine = {scratch / name for name in ("thesis", "tmpab12cd34", "npuscope-results", "0" * 32)}
    for folder in mine:
        folder.mkdir()
    assert len(list(scratch.iterdir())) == len(mine) + 1
    clean(store, Retention())
    assert set(scratch.iterdir()) == mine
