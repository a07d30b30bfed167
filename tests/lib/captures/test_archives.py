import gzip
import shutil
import signal
import stat
import subprocess
import sys
import tarfile
import tempfile
import zipfile

import pytest

from npuscope.captures import archives
from npuscope.captures.discovery import find_captures
from npuscope.errors import InvalidInputError, LimitError
from tests.support.exports import cut, problems, snapshot


def write_tar(path, name, **fields):
    entry = tarfile.TarInfo(name)
    for field, value in fields.items():
        setattr(entry, field, value)
    path.write_bytes(gzip.compress(entry.tobuf() + bytes(1024)))
    return path


def write_zip(path, entries):
    with zipfile.ZipFile(path, "w") as zipped:
        for entry, content in entries:
            zipped.writestr(entry, content)
    return path


@pytest.mark.parametrize("form", ["gztar", "zip"])
def test_an_archive_reads_as_its_folder(data, load, tmp_path, form):
    shutil.make_archive(tmp_path / "input" / "job", form, data, "db-level0")
    (archive,) = (tmp_path / "input").iterdir()
    assert snapshot(load(archive)) == snapshot(load(archive.parent)) == snapshot(load(data / "db-level0"))
    assert list(archive.parent.iterdir()) == [archive]


def test_archives_of_one_rank_each_make_one_run(data, load, tmp_path):
    for rank in (0, 1):
        shutil.make_archive(tmp_path / "input" / f"rank{rank}", "zip", data / "db-level0" / f"rank{rank}_ascend_pt")
    assert load(tmp_path / "input").ranks == [0, 1]


def test_a_changed_archive_is_unpacked_again(tmp_path):
    for name in ("kernel_details.csv", "trace_view.json"):
        (capture,) = find_captures(write_zip(tmp_path / "a.zip", [(name, "x")])).captures
        assert [path.name for path in capture.folder.iterdir()] == [name]


def test_what_a_killed_process_unpacked_goes_with_the_next_archive(tmp_path, monkeypatch):
    archive = write_zip(tmp_path / "a.zip", [("kernel_details.csv", "x")])
    (scratch := tmp_path / "tmp").mkdir()
    (scratch / "mine").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", None)
    program = (
        "import os, pathlib, sys; from npuscope.captures.discovery import find_captures;"
        "find_captures(pathlib.Path(sys.argv[1])); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", program, archive], check=False).returncode == -signal.SIGKILL
    assert len(list(scratch.rglob("*.csv"))) == 1
    with archives.unpacked(archive):
        assert len(list(scratch.rglob("*.csv"))) == 1
    assert list(scratch.iterdir()) == [scratch / "mine"]


def test_a_damaged_header_after_sound_ones_is_not_taken_for_the_end(tmp_path):
    damaged = tarfile.TarInfo("trace_view.json")
    damaged.size = -1536
    entries = tarfile.TarInfo("kernel_details.csv").tobuf() + damaged.tobuf(tarfile.GNU_FORMAT)
    (tmp_path / "a.tar").write_bytes(entries + bytes(1024))
    with pytest.raises(InvalidInputError, match="has a damaged header"):
        find_captures(tmp_path / "a.tar")


@pytest.mark.parametrize("name", ["../kernel_details.csv", "a/../../kernel_details.csv", "..\\kernel_details.csv"])
def test_a_path_out_of_the_archive_is_refused(tmp_path, name):
    for archive in (write_tar(tmp_path / "a.tar.gz", name), write_zip(tmp_path / "a.zip", [(name, "x")])):
        with pytest.raises(InvalidInputError, match="points outside the archive"):
            find_captures(archive)


def test_links_are_refused(tmp_path):
    link = zipfile.ZipInfo("kernel_details.csv")
    link.external_attr = stat.S_IFLNK << 16
    for archive in (
        write_zip(tmp_path / "a.zip", [(link, "other.csv")]),
        write_tar(tmp_path / "soft.tgz", "a", type=tarfile.SYMTYPE, linkname="b"),
        write_tar(tmp_path / "hard.tgz", "a", type=tarfile.LNKTYPE, linkname="b"),
    ):
        with pytest.raises(InvalidInputError, match="is a link"):
            find_captures(archive)


def test_an_entry_past_the_size_limit_is_refused_before_it_is_read(tmp_path):
    with pytest.raises(LimitError, match="expands past 256 MiB"):
        find_captures(write_tar(tmp_path / "a.tar.gz", "trace_view.json", size=2**32))


def test_too_many_files_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MOST_ARCHIVE_FILES", 3)
    with pytest.raises(LimitError, match="more than 3 files"):
        find_captures(write_zip(tmp_path / "a.zip", [(str(number), "") for number in range(4)]))


def test_a_gzipped_file_past_the_size_limit_is_left_out(copy_of, load, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 2**20)
    folder = copy_of("single-files/attention")
    (folder / "trace_view.json.gz").write_bytes(gzip.compress(b" " * 2**22))
    assert "expands past 1 MiB" in problems(load(folder))["trace_view.json.gz"]


def test_a_cut_archive_beside_readable_ranks_is_named(copy_of):
    job = copy_of("db-level0")
    shutil.make_archive(job / "rank1_ascend_pt", "gztar", job, "rank1_ascend_pt")
    shutil.rmtree(job / "rank1_ascend_pt")
    cut(job / "rank1_ascend_pt.tar.gz", 0.5)
    search = find_captures(job)
    assert (len(search.captures), list(search.unreadable)) == (1, ["rank1_ascend_pt.tar.gz"])


@pytest.mark.parametrize(
    ("headers", "reason"),
    [
        ({"size": "-1536"}, "has a damaged header"),
        ({"GNU.sparse.realsize": "-5"}, "has a negative size"),
        ({"GNU.sparse.size": "0,1"}, "cannot be unpacked"),
        ({"comment": "x" * 2**16}, "larger than the limit of 64 KiB"),
        ({"path": "\0/kernel_details.csv"}, "cannot be unpacked"),
        ({"path": "a/" * 990 + "kernel_details.csv"}, "deeper than the limit of 64 levels"),
    ],
)
def test_a_tar_with_a_damaged_header_is_refused(tmp_path, headers, reason):
    with pytest.raises(InvalidInputError, match=reason):
        find_captures(write_tar(tmp_path / "a.tar.gz", "kernel_details.csv", pax_headers=headers))


def test_a_zip_whose_entry_runs_past_its_end_is_refused(tmp_path):
    archive = write_zip(tmp_path / "a.zip", [("kernel_details.csv", "x")])
    content = bytearray(archive.read_bytes())
    sizes = content.index(b"PK\1\2") + 20
    content[sizes : sizes + 8] = (10_000).to_bytes(4, "little") * 2
    archive.write_bytes(content)
    with pytest.raises(InvalidInputError, match="cannot be unpacked"):
        find_captures(archive)
