"""Archives in a watched folder."""

import errno
import shutil
import tempfile

import pytest

from npuscope.captures import archives
from npuscope_collector.watching import folder as watching
from tests.support.collecting import keep_ranks, shipped_after_a_look
from tests.support.exports import OUTPUT, cut, rewrite_json
from tests.support.mesh import capture_folder
from tests.support.waiting import wait_for


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (folder := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.fixture
def unpackings(monkeypatch):
    calls, extract = [], archives._extract
    monkeypatch.setattr(archives, "_extract", lambda *arguments: calls.append(arguments) or extract(*arguments))
    return calls


@pytest.fixture
def archive(job, tmp_path):
    """Of two ranks, one of which has its export's mark."""
    keep_ranks(job, 0, 1)
    folder = capture_folder(job, 0)
    rewrite_json(folder / "profiler_info_0.json", lambda info: info | {"torch_npu_version": "2.10.0"})
    (folder / "FRAMEWORK").mkdir()
    (folder / "FRAMEWORK" / "torch.op_range").touch()
    (folder / OUTPUT / "analyse.done").touch()
    shutil.make_archive(tmp_path / "watched" / "job", "gztar", job)
    return tmp_path / "watched" / "job.tar.gz"


def test_an_archive_is_unpacked_once_and_only_while_it_is_shipped(parser, watch, archive, scratch, unpackings):
    watcher = watch(parser.client, archive.parent, delete_shipped=True)
    assert shipped_after_a_look(watcher) == 2
    assert not list(scratch.rglob("*.csv"))
    wait_for(lambda: list(parser.ranks_by_run().values()) == [2])
    assert not parser.store.open_run().problems
    assert (shipped_after_a_look(watcher), shipped_after_a_look(watch(parser.client, archive.parent))) == (2, 0)
    assert (len(unpackings), archive.exists()) == (1, True)


def test_an_archive_that_found_no_room_is_tried_again(parser, watch, archive, scratch, monkeypatch):
    def fill_the_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(watching, "_RETRY_UNPACKING_S", 0)
    watcher = watch(parser.client, archive.parent)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "copyfileobj", fill_the_disk)
        assert shipped_after_a_look(watcher) == 0
    assert "TMPDIR" in watcher.error
    assert list(scratch.iterdir()) == []
    assert (shipped_after_a_look(watcher), watcher.error) == (2, "")


def test_a_damaged_archive_is_tried_again_only_when_it_changes(parser, watch, archive, unpackings, monkeypatch):
    monkeypatch.setattr(watching, "_RETRY_UNPACKING_S", 0)
    whole, watcher = archive.read_bytes(), watch(parser.client, archive.parent)
    cut(archive, 0.5)
    assert ([shipped_after_a_look(watcher) for _ in range(2)], len(unpackings)) == ([0, 0], 1)
    assert "job.tar.gz: it cannot be unpacked" in watcher.error
    archive.write_bytes(whole)
    assert (shipped_after_a_look(watcher), watcher.error) == (2, "")
