"""A capture does not stay failed through no fault of its own, and nothing slow holds up the database."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from npuscope.errors import UnavailableError
from npuscope.store.schema import received
from npuscope.v1 import upload_pb2 as api
from npuscope.v1.parser_pb2 import DeleteRunRequest
from npuscope.workers.embedded import EmbeddedRunner
from npuscope_parser.parsed import PARSER_VERSION
from npuscope_parser.parsing.tasks import CLEAN, PARSE_CAPTURES
from tests.support.mesh import ThreadRunner, serving_parser
from tests.support.waiting import wait_for


def states(parser):
    with parser.store.database.reading() as connection:
        return sorted(connection.scalars(sa.select(received.c.state)))


def test_a_worker_with_another_stores_settings_takes_no_work(store, tmp_path):
    payload = {"store_id": store.id, "parser_version": PARSER_VERSION, "captures": [], "retention": {}}
    with closing(EmbeddedRunner(environment={"NPUSCOPE_DATA_DIR": str(tmp_path / "elsewhere")})) as runner:
        for task in (PARSE_CAPTURES, CLEAN):
            with pytest.raises(UnavailableError, match="elsewhere/files, which is not its parser's store"):
                runner.submit(task, payload).result()


@pytest.mark.parametrize("harm", [lambda part: part.unlink(), lambda part: part.write_bytes(b"rot")])
def test_a_lost_part_is_asked_for_again(tmp_path, job, harm):
    with serving_parser(tmp_path / "server", ThreadRunner(paused=True)) as parser, ThreadPoolExecutor() as pool:
        collecting = pool.submit(parser.collect, job)
        wait_for(lambda: states(parser) == ["queued"] * 4)
        harm(parser.store.files.fetch([parser.store.files.list_tree("received")[0].key])[0])
        parser.runner.paused = False
        assert collecting.result().problems == []
        assert parser.store.open_run().ranks == [0, 1, 2, 3]


def test_lost_parsed_files_are_made_again_when_the_capture_is_announced(parser, job):
    parser.collect(job)
    parser.store.files.delete_tree("captures")
    parser.collect(job)
    assert parser.store.open_run().rows("SELECT count(DISTINCT rank) FROM kernels") == [(4,)]


@pytest.mark.parametrize(("trees", "state"), [(["captures"], "QUEUED"), (["received", "captures"], "RECEIVING")])
def test_a_capture_whose_files_are_gone_is_not_called_stored(parser, job, trees, state):
    parser.collect(job)
    parser.runner.paused = True
    for tree in trees:
        parser.store.files.delete_tree(tree)
    request = api.BatchGetUploadsRequest(
        digests=[each.digest for each in parser.store.open_run().captures], verify_files=True
    )
    uploads = parser.client.uploads.BatchGetUploads(request).uploads
    assert [api.Upload.State.Name(upload.state) for upload in uploads] == [f"STATE_{state}"] * 4


def test_a_frozen_deletion_blocks_no_writer_and_takes_nothing_that_is_sent_meanwhile(parser, job, monkeypatch):
    (name,) = set(parser.collect(job).runs)
    frozen, thawed, delete_tree = threading.Event(), threading.Event(), parser.store.files.delete_tree

    def delete_slowly(prefix):
        frozen.set()
        thawed.wait()
        delete_tree(prefix)

    monkeypatch.setattr(parser.store.files, "delete_tree", delete_slowly)
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(parser.client.parser.DeleteRun, DeleteRunRequest(run=name))
        try:
            frozen.wait()
            assert parser.collect(job).runs == [name] * 4
        finally:
            thawed.set()
        deleting.result()
    assert parser.store.open_run().rows("SELECT count(DISTINCT rank) FROM kernels") == [(4,)]
    assert len(parser.store.files.list_tree("received")) == 4


def test_every_answer_names_the_store(parser):
    assert parser.client.uploads.BatchGetUploads(api.BatchGetUploadsRequest()).store_id == parser.store.id
