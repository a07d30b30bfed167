"""The same behaviour in a folder and on S3."""

import os
from dataclasses import replace

import pytest

from npuscope.errors import UnavailableError
from npuscope.store.files import open_files, scratch_folder
from npuscope.store.settings import StoreSettings
from tests.support.servers import SECRETS


@pytest.fixture
def settings(each_file_store, tmp_path):
    return StoreSettings.for_server(tmp_path)


def put(settings, key, content):
    with scratch_folder(settings) as scratch:
        (scratch / "file").write_bytes(content)
        open_files(settings).put({key: scratch / "file"})
        assert not (scratch / "file").exists()


def test_files_come_back_in_the_order_asked(settings):
    contents = {"a/empty": b"", "a/通信 +%20.parquet": b"text", "a/b/large": os.urandom(3 << 20)}
    for key, content in contents.items():
        put(settings, key, content)
    keys = [*reversed(contents), "a/empty"]
    assert [path.read_bytes() for path in open_files(settings).fetch(keys)] == [contents[key] for key in keys]


def test_a_tree_is_listed_and_deleted_without_its_neighbours(settings):
    files = open_files(settings)
    for key in ("runs/a/2", "runs/a/1/deep", "runs/ab/1"):
        put(settings, key, key.encode())
    listed = files.list_tree("runs/a")
    assert [(file.key, file.size_bytes) for file in listed] == [("runs/a/1/deep", 13), ("runs/a/2", 8)]
    files.fetch(["runs/a/2"])
    files.delete_tree("runs/a")
    files.delete_tree("absent")
    assert [file.key for file in files.list_tree("runs")] == ["runs/ab/1"]
    with pytest.raises(FileNotFoundError):
        files.fetch(["runs/a/2"])[0].read_bytes()


def test_what_the_user_keeps_in_the_data_folder_stays(each_file_store, use, tmp_path):
    use({"NPUSCOPE_CACHE_MIB": "0"})
    settings = StoreSettings.for_server(tmp_path)
    names = ("scratch/work/a", "cache/holds/work/a", "cache/files/work/a", f"cache/files/{'0' * 32}.jpg", "files/a/b")
    for path in (mine := [tmp_path / name for name in names]):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    put(settings, "runs/a/1", b"1")
    open_files(settings).fetch(["runs/a/1"])
    open_files(settings).delete_tree("runs/a")
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == set(mine)


def test_only_a_server_waits_for_the_disk(tmp_path, monkeypatch):
    synced, fsync = [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (synced.append(os.fstat(file).st_ino), fsync(file)))
    put(StoreSettings(tmp_path), "local/file", b"1")
    assert synced == []
    put(StoreSettings.for_server(tmp_path), "a/b/file", b"1")
    stored = tmp_path / "files/a/b/file"
    assert synced == [path.stat().st_ino for path in (stored, *stored.parents[:4])]


def test_s3s_refusals_are_retryable_and_show_no_key(s3, use, tmp_path):
    use(s3.new_folder())
    good = StoreSettings(tmp_path)
    for change, code in (
        ({"secret_access_key": "wrong"}, "SignatureDoesNotMatch"),
        ({"access_key_id": "wrong"}, "InvalidAccessKeyId"),
    ):
        wrong = replace(good, s3=replace(good.s3, **change))
        with pytest.raises(UnavailableError, match=code) as raised:
            put(wrong, "a/b", b"1")
        assert not any(secret in f"{raised.value} {wrong}" for secret in SECRETS)
    assert open_files(good).list_tree("a") == []
