import os
import shutil
from datetime import UTC, datetime

import pytest

from tests.support.mesh import capture_folder

NEWER, OLDER = "node000_7_20260102120000000_ascend_pt", "node000_7_20251231120000000_ascend_pt"


def archive(folder, profiles, name="today", written=None):
    path = shutil.make_archive(folder / name, "gztar", profiles / "slow")
    if written:
        os.utime(path, (written.timestamp(),) * 2)
    return f"{name}.tar.gz"


def unfinished(folder, _profiles, name=NEWER):
    for part in ("FRAMEWORK", "PROF_000001_20260102120000000_ABC/host"):
        (folder / name / part).mkdir(parents=True)
    return name


def archive_with_a_reset_time(folder, profiles):
    return archive(folder, profiles, written=datetime(1980, 1, 1, tzinfo=UTC))


def archive_beside_an_empty_folder(folder, profiles):
    (folder / "today").mkdir()
    return archive(folder, profiles)


def archive_of_an_unfinished_capture(folder, profiles):
    unfinished(folder.parent / "elsewhere", profiles)
    shutil.make_archive(folder / "rank0", "tar", folder.parent / "elsewhere")
    return "rank0.tar"


def broken_link(folder, _profiles):
    (folder / "latest").symlink_to(folder / "unmounted")
    return "latest"


def newer_capture_of_no_rank(folder, profiles):
    shutil.copy(next(capture_folder(profiles / "slow", 1).rglob("kernel_details.csv")), folder / "lone.csv")
    return f"{folder.name}/lone.csv"


@pytest.fixture
def folder(profiles, tmp_path):
    return shutil.copytree(profiles / "healthy", tmp_path / "candidate")


@pytest.mark.parametrize(
    "add",
    [
        archive,
        unfinished,
        archive_with_a_reset_time,
        archive_beside_an_empty_folder,
        archive_of_an_unfinished_capture,
        broken_link,
        newer_capture_of_no_rank,
    ],
)
def test_input_that_may_be_newer_fails_the_gate(either, profiles, folder, add):
    name = add(folder, profiles)

    printed = either("compare", profiles / "healthy", folder, "--fail-if-slower", 5, "--json", status=1)

    assert f"may be newer, such as {name}." in printed.stderr
    assert [problem["path"] for problem in printed.json["candidate"]["coverage"]["problems"]] == [name]


def test_older_input_and_copies_pass_the_gate(either, profiles, folder, data):
    shutil.copytree(data / "text-level2", folder / "last-year")
    shutil.copytree(capture_folder(folder, 0), folder / "z-copy")
    unfinished(folder, profiles, OLDER)
    archive(folder, profiles, "yesterday", datetime(2025, 12, 31, tzinfo=UTC))

    comparison = either("compare", profiles / "healthy", folder, "--fail-if-slower", 5, "--json").json

    assert (len(comparison["candidate"]["coverage"]["problems"]), comparison["doubts"]) == (4, [])
