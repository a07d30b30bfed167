import errno
import hashlib
import random
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from npuscope.captures.discovery import Capture
from npuscope.captures.manifest import describe_files
from npuscope.errors import InvalidInputError, LimitError, NotFoundError, UnavailableError
from npuscope.v1 import upload_pb2 as api
from npuscope.v1.nodes_pb2 import CaptureOrder, OrderCaptureRequest
from npuscope_collector import parts
from npuscope_parser.receiving.content import Content, verify, write_out
from tests.support.mesh import ThreadRunner, serving_parser

CONTENT = b"0123456789"


def announce(parser, content=CONTENT, paths=("trace_view.json",), label="rank0", size_bytes=None):
    sha256, size_bytes = hashlib.sha256(content).hexdigest(), size_bytes or len(content)
    files = [api.UploadFile(path=path, size_bytes=size_bytes, sha256=sha256) for path in paths]
    return parser.client.uploads.StartUpload(api.StartUploadRequest(label=label, files=files)).upload


def send(parser, upload, offset_bytes, content, **overrides):
    fields = {"size_bytes": len(content), "data": zstandard.compress(content)} | overrides
    part = api.SendPartRequest(digest=upload.digest, offset_bytes=offset_bytes, **fields)
    return parser.client.uploads.SendPart(part).upload


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    with serving_parser(tmp_path_factory.mktemp("idle"), ThreadRunner(paused=True)) as running:
        yield running


def test_another_parser_continues_an_upload_and_a_repeated_part_changes_nothing(idle):
    upload = announce(idle, label="rank1")
    assert send(idle, upload, 0, CONTENT[:4]).received_bytes == 4
    with serving_parser(idle.store.settings.data_dir, ThreadRunner(paused=True)) as other:
        assert announce(other, label="rank1").received_bytes == 4
        assert send(other, upload, 0, CONTENT[:4]).received_bytes == 4
        assert send(other, upload, 8, CONTENT[8:]).received_bytes == 4
        assert send(other, upload, 4, CONTENT[4:]).state == api.Upload.STATE_QUEUED
    assert announce(idle, label="rank1").state == api.Upload.STATE_QUEUED


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (zstandard.compress(b"xxxxxx"), "does not match its hash"),
        (zstandard.compress(CONTENT[4:] + bytes(10_000_000)), "more than the files' sizes"),
        (zstandard.compress(CONTENT[4:8]), "less than the files' sizes"),
        (b"no frame", "cannot be decompressed"),
    ],
    ids=["changed", "expanding", "short", "damaged"],
)
def test_wrong_content_is_never_acknowledged_and_can_be_sent_again(idle, data, reason):
    upload = announce(idle, paths=[reason])
    send(idle, upload, 0, CONTENT[:4])
    with pytest.raises(InvalidInputError, match=reason):
        send(idle, upload, 4, CONTENT[4:], data=data)
    assert announce(idle, paths=[reason]).received_bytes == 0
    assert send(idle, upload, 0, CONTENT).state == api.Upload.STATE_QUEUED


@pytest.mark.parametrize(
    "paths",
    [
        ["../a"],
        ["/a"],
        ["a//b"],
        ["a\0"],
        ["."],
        [],
        ["a", "a"],
        ["b", "a"],
        ["a", "a/b"],
        ["n" * 256],
        ["a/" * 40 + "b"],
    ],
)
def test_a_path_that_is_not_plain_is_refused(idle, paths):
    with pytest.raises(InvalidInputError):
        announce(idle, paths=paths)


def test_a_run_name_that_no_command_could_use_is_refused_in_an_upload_and_an_order(idle):
    with pytest.raises(InvalidInputError, match="without a slash"):
        idle.client.uploads.StartUpload(api.StartUploadRequest(label="rank0", origin=api.Origin(run="feature/x")))
    with pytest.raises(InvalidInputError, match="without a slash"):
        idle.client.nodes.OrderCapture(OrderCaptureRequest(order=CaptureOrder(job="a", run="feature/x", step_count=1)))


def test_sizes_are_held_to_the_limits(idle):
    with pytest.raises(LimitError, match="max-capture-size"):
        announce(idle, size_bytes=2**40)
    with pytest.raises(LimitError, match="20,000"):
        announce(idle, paths=[f"{number:05}" for number in range(20_001)])
    upload = announce(idle, label="rank2")
    with pytest.raises(InvalidInputError, match="within"):
        send(idle, upload, 0, CONTENT * 2)
    with pytest.raises(LimitError, match="larger"):
        send(idle, upload, 0, CONTENT, data=bytes(5_000))
    with pytest.raises(NotFoundError):
        send(idle, api.Upload(digest="0" * 64), 0, CONTENT)


def test_wrong_sizes_from_one_sender_do_not_block_the_next(idle):
    announce(idle, label="rank3", size_bytes=99)
    assert send(idle, announce(idle, label="rank3"), 0, CONTENT).state == api.Upload.STATE_QUEUED


def test_a_full_disk_is_a_clear_error_and_the_same_part_works_later(idle, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    upload = announce(idle, label="rank4")
    with monkeypatch.context() as patch:
        patch.setattr(idle.store.files, "put", full)
        with pytest.raises(UnavailableError, match="disk is full"):
            send(idle, upload, 0, CONTENT)
    assert announce(idle, label="rank4").state == api.Upload.STATE_RECEIVING
    assert send(idle, upload, 0, CONTENT).state == api.Upload.STATE_QUEUED


def test_a_busy_parser_holds_senders_back_and_loses_nothing(tmp_path, job):
    with serving_parser(tmp_path / "server", ThreadRunner(paused=True), max_queue=1) as parser:
        send(parser, announce(parser), 0, CONTENT)
        with pytest.raises(UnavailableError, match="busy"):
            announce(parser, b"other")
        parser.runner.paused = False
        assert len(parser.collect(job).runs) == 4


@given(st.lists(st.integers(0, 300), min_size=1, max_size=5), st.integers(0, 1500))
def test_parts_give_the_files_back_wherever_an_upload_resumes(sizes, cut):
    contents = {f"folder/{number}": random.Random(number).randbytes(size) for number, size in enumerate(sizes)}
    whole = b"".join(contents.values())
    with TemporaryDirectory() as name, pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "_PART_CONTENT_BYTES", 100)
        patch.setattr(parts, "_CHUNK_BYTES", 64)
        (Path(name) / "folder").mkdir()
        for path, content in contents.items():
            Path(name, path).write_bytes(content)
        entries = describe_files(Capture(Path(name), tuple(contents), ""))
        rest = parts.read_parts(Path(name), entries, min(cut, len(whole)), None)
        frames = [zstandard.compress(whole[:cut]), *(part.data for part in rest)]
        verify(Content(frames), entries)
        write_out(Content(frames), entries, Path(name, "out"))
        assert {path: Path(name, "out", path).read_bytes() for path in contents} == contents
