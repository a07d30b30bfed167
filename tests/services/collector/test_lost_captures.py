"""What the server loses is shipped again, and what was deleted there is not."""

import hashlib
import json
import sqlite3
import stat
from contextlib import closing
from types import SimpleNamespace

import pytest

from npuscope.captures.discovery import find_captures
from npuscope.v1.parser_pb2 import DeleteRunRequest
from npuscope_collector.once import collect_once
from npuscope_collector.settings import CollectorSettings
from tests.support.collecting import files_in, keep_ranks, look_until, shipped_after_a_look
from tests.support.mesh import serving_parser
from tests.support.waiting import wait_for


@pytest.fixture(autouse=True)
def _one_rank(job):
    keep_ranks(job, 0)


def lose_parts(parser):
    for part in list(parser.store.settings.data_dir.rglob("*.zst")):
        part.unlink()


def test_a_running_collector_ships_again_to_a_new_store(parser, watch, job, tmp_path):
    address = SimpleNamespace(uploads=parser.client.uploads)
    watcher = watch(address, job)
    look_until(watcher, parser.ranks_by_run)
    with serving_parser(tmp_path / "new") as replacement:
        address.uploads = replacement.client.uploads
        look_until(watcher, replacement.ranks_by_run)
        assert shipped_after_a_look(watcher) == 2


def test_a_running_collector_sends_a_lost_part_again(parser, watch, job):
    parser.runner.paused = True
    watcher = watch(parser.client, job, delete_shipped=True)
    assert shipped_after_a_look(watcher) == 1
    lose_parts(parser)
    parser.runner.paused = False
    look_until(watcher, lambda: not files_in(job))
    assert (watcher.shipped_count, list(parser.ranks_by_run().values())) == (2, [1])


def test_once_sends_a_lost_part_again(parser, job):
    def lose_them_once_sent(*_):
        if parser.runner.paused and list(parser.store.settings.data_dir.rglob("*.zst")):
            lose_parts(parser)
            parser.runner.paused = False

    parser.runner.paused = True
    collected = collect_once(parser.client, job, CollectorSettings([job], "node0"), lose_them_once_sent)
    assert parser.ranks_by_run() == {collected.runs[0]: 1}


def test_a_deleted_run_does_not_come_back_and_its_files_stay(parser, watch, job):
    watcher, before = watch(parser.client, job), files_in(job)
    (name,) = look_until(watcher, parser.ranks_by_run)
    parser.client.parser.DeleteRun(DeleteRunRequest(run=name))
    restarted = watch(parser.client, job, delete_shipped=True)
    assert [shipped_after_a_look(each) for each in (watcher, watcher, restarted, restarted)] == [1, 1, 0, 0]
    assert (parser.ranks_by_run(), files_in(job)) == ({}, before)


def write_first_releases_ledger(file, root):
    (capture,) = find_captures(root).captures
    statuses = {name: (capture.folder / name).stat() for name in capture.files}
    facts = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses.items()]
    is_marked = (capture.folder / "ASCEND_PROFILER_OUTPUT" / "analyse.done").exists()
    version = hashlib.sha256(json.dumps([facts, is_marked]).encode()).hexdigest()[:32]
    file.parent.mkdir()
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(
            "CREATE TABLE shipped (destination, root, label, fingerprint, PRIMARY KEY (destination, root, label))"
        )
        database.execute("INSERT INTO shipped VALUES ('parser', ?, ?, ?)", (str(root), capture.label, version))


def test_the_first_releases_ledger_opens_and_its_captures_are_followed(parser, watch, job, tmp_path):
    parser.collect(job)
    write_first_releases_ledger(file := tmp_path / "state" / "collector.db", job)
    watcher = watch(parser.client, job, delete_shipped=True)
    look_until(watcher, lambda: not files_in(job))
    assert (watcher.shipped_count, stat.S_IMODE(file.stat().st_mode)) == (0, 0o600)


def test_a_partial_capture_that_finishes_without_a_change_is_partial_no_longer(parser, watch, job):
    (in_flight := next(job.iterdir()) / ".profiler_metadata.json.aB3xYz").touch()
    watcher = watch(parser.client, job, partial_after_s=0)
    look_until(watcher, parser.ranks_by_run)
    assert any("is partial" in problem.message for problem in parser.store.open_run().problems)
    in_flight.unlink()
    assert shipped_after_a_look(watcher) == 2
    wait_for(lambda: not any("is partial" in problem.message for problem in parser.store.open_run().problems))
