import shutil
from contextlib import ExitStack, closing

import pytest

from npuscope.errors import UnavailableError
from npuscope.v1.parser_pb2 import DeleteRunRequest, WatchRunsRequest
from npuscope_parser import listing
from npuscope_parser.local import ingest
from tests.support.command_line import command
from tests.support.mesh import serving_parser
from tests.support.planted import at, plant, span


@pytest.fixture
def parser(tmp_path, monkeypatch):
    monkeypatch.setattr(listing, "_POLL_S", 0.05)
    with serving_parser(tmp_path / "server") as running:
        yield running


def add(store, name, rank=0, start_ms=0, host=None):
    return plant(
        store, {rank: {"ranks": [{"host": host}], "kernels": [span(start_ms, start_ms + 1, name="Add")]}}, name
    )


def test_runs_are_filtered(parser, tmp_path):
    add(parser.store, "Llama_100%", host="Node7")
    add(parser.store, "llama-1000", start_ms=500, host="node70")

    def names(**conditions):
        return sorted(run.name for run in parser.client.runs(**conditions))

    assert names(name_contains="LLAMA") == ["Llama_100%", "llama-1000"]
    assert names(name_contains="_100%") == names(host="node7") == names(until_ns=at(100)) == ["Llama_100%"]
    assert (names(since_ns=at(100)), names(since_ns=at(100), host="node7")) == (["llama-1000"], [])
    listed = command(tmp_path, "runs", "list", "--on-host", "node70", "--json", "--server", parser.address)
    assert [run["name"] for run in listed.json["runs"]] == ["llama-1000"]


def test_a_watcher_sees_a_run_come_grow_and_go_under_one_uid(parser):
    with closing(parser.client.parser.WatchRuns(WatchRunsRequest(filter={"name_contains": "job"}))) as changes:
        assert not next(changes).runs
        add(parser.store, "other")
        uid = add(parser.store, "job").uid
        assert [(run.uid, run.rank_count) for run in next(changes).runs] == [(uid, 1)]
        add(parser.store, "job", rank=1)
        assert [(run.uid, run.rank_count) for run in next(changes).runs] == [(uid, 2)]
        parser.client.parser.DeleteRun(DeleteRunRequest(run=uid))
        assert next(changes).removed_uids == [uid]


def test_watchers_cannot_take_every_thread_and_end_with_the_server(tmp_path):
    with ExitStack() as stack:
        with serving_parser(tmp_path) as parser:
            client = stack.enter_context(parser.client.connect(parser.address))
            add(parser.store, "job")
            watchers = [client.watch_runs() for _ in range(listing.MOST_WATCHERS + 1)]
            assert {next(watcher).name for watcher in watchers[1:]} == {"job"}
            with pytest.raises(UnavailableError, match="16 watchers"):
                next(watchers[0])
        with pytest.raises(UnavailableError, match="is stopping"):
            next(watchers[1])


def test_a_run_keeps_its_uid_when_its_folder_changes_and_when_it_is_renamed(store, small_job, data, tmp_path):
    folder = shutil.copytree(small_job, tmp_path / "job")
    first = store.open_run(ingest(store, folder, "nightly").run)
    for metadata in folder.rglob("profiler_metadata.json"):
        metadata.write_text(metadata.read_text() + " ")

    changed = store.open_run(ingest(store, folder, "nightly").run)
    other = store.open_run(ingest(store, data / "text-level2", "nightly").run)

    assert {capture.digest for capture in changed.captures}.isdisjoint(capture.digest for capture in first.captures)
    assert changed.uid == first.uid != other.uid
    assert (store.open_run(first.uid).name, other.name) == ("nightly-2", "nightly")
