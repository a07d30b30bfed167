"""What --delete-shipped takes, and what it must not."""

import gzip
import os
import random
import sqlite3
import time
from contextlib import closing
from dataclasses import replace

import pytest

from npuscope.captures.discovery import find_captures
from npuscope.errors import InvalidInputError
from npuscope_collector.deletion import delete_stored
from npuscope_collector.finishing import fingerprint
from tests.support.collecting import files_in, keep_ranks, look_until, shipped_after_a_look
from tests.support.exports import OUTPUT, count, cut
from tests.support.mesh import capture_folder
from tests.support.waiting import wait_for

# In the vendor's kernel_details.csv for raw-llm.
KERNEL_COUNT = 3_957


def delete_all(root):
    """As if the parser had stored all that lies there. Returns the obstacles."""
    search = find_captures(root, follow_links=False)
    return delete_stored(search, {capture.label: fingerprint(capture) for capture in search.captures})


@pytest.mark.parametrize("name", ["text-level2", "db-level0", "raw-llm", "raw-level1", "raw-310b", "msprof-2023"])
def test_real_captures_go_whole(copy_of, name):
    root = copy_of(name)
    folders = {capture.folder for capture in find_captures(root).captures}
    assert delete_all(root) == {}
    assert [path for folder in folders for path in (folder, *files_in(folder)) if path.exists()] == []


def test_a_file_that_the_user_renamed_stays(data, tmp_path):
    (source,) = (data / "text-level2" / "rank0_ascend_pt").rglob("kernel_details.csv")
    (mine := tmp_path / "rank0 with my comments.csv").write_bytes(source.read_bytes())
    (obstacle,) = delete_all(tmp_path).values()
    assert "may be the user's own" in obstacle
    assert mine.exists()


@pytest.mark.parametrize("folder_name", ["PROF_results", "PROF_2026_results", "mine_ascend_pt", "mine"])
def test_a_users_files_stay_wherever_they_lie(exported, folder_name):
    folder, chance = exported.rename(exported.with_name(folder_name)), random.Random(folder_name)
    places = [folder, folder / "checkpoints", *(path for path in folder.rglob("*") if path.is_dir())]
    names = ["model.pt", "notes.txt", "loss.csv", "config.json", "train.log", "node1.tar.gz", "rank1_ascend_pt.zip"]
    own = {place / name for place in sorted(places) for name in chance.sample(names, 4)}
    for path in own:
        path.parent.mkdir(exist_ok=True)
        path.write_text("mine")
    assert delete_all(folder.parent) == {}
    assert own <= files_in(folder)
    assert {path.parent.name for path in files_in(folder) - own} <= {OUTPUT}
    assert find_captures(folder.parent, follow_links=False).captures == []


def test_a_users_empty_folder_stays_though_the_profiler_uses_its_name_too(exported):
    (exported / "logs").mkdir()
    assert delete_all(exported.parent) == {}
    assert (exported / "logs").is_dir()


def test_a_capture_that_rsync_is_writing_is_neither_shipped_nor_deleted(parser, watch, job):
    keep_ranks(job, 0)
    trace = capture_folder(job, 0) / OUTPUT / "trace_view.json"
    in_flight = trace.rename(trace.with_name(".trace_view.json.Xk3f9Q"))
    before = files_in(job)
    assert shipped_after_a_look(watch(parser.client, job, delete_shipped=True)) == 0
    (problem,) = parser.collect(job, delete_shipped=True).problems
    assert f"{in_flight.name} is still being copied" in problem.message
    assert files_in(job) == before


def test_a_file_that_lands_after_the_search_keeps_its_capture(job, tmp_path):
    keep_ranks(job, 0)
    trace = capture_folder(job, 0) / OUTPUT / "trace_view.json"
    away = trace.rename(tmp_path / "away")
    search = find_captures(job)
    away.rename(trace)
    before = files_in(job)
    assert len(delete_stored(search, {capture.label: fingerprint(capture) for capture in search.captures})) == 1
    assert files_in(job) == before


def test_a_capture_that_was_shipped_without_its_trace_stays(job):
    search, before = find_captures(job), files_in(job)
    summaries = [replace(each, files=tuple(n for n in each.files if "trace_view" not in n)) for each in search.captures]
    assert len(delete_stored(search, {capture.label: fingerprint(capture) for capture in summaries})) == 4
    assert files_in(job) == before


@pytest.mark.parametrize("name", ["FRAMEWORK", "other"])
def test_nothing_goes_from_a_capture_with_a_folder_that_cannot_be_listed(job, monkeypatch, name):
    (closed := capture_folder(job, 0) / name).mkdir()
    before, scandir = files_in(closed.parent), os.scandir

    def refusing(path):
        """Permissions would not stop root."""
        if path == closed:
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", refusing)
        assert list(delete_all(job)) == [closed.parent.name]
    assert files_in(job) == before


def test_nothing_goes_through_a_link(job):
    keep_ranks(job, 0)
    search, folder = find_captures(job), capture_folder(job, 0)
    (folder / OUTPUT).symlink_to((folder / OUTPUT).rename(job.parent / "elsewhere"))
    before = files_in(job.parent)
    assert len(delete_stored(search, {capture.label: fingerprint(capture) for capture in search.captures})) == 1
    assert files_in(job.parent) == before


def test_a_capture_that_cannot_be_read_stays(parser, watch, job):
    keep_ranks(job, 0)
    for path in (capture_folder(job, 0) / OUTPUT).iterdir():
        path.write_text("[]" if path.suffix == ".json" else "")
    before, watcher = files_in(job), watch(parser.client, job, delete_shipped=True)
    assert shipped_after_a_look(watcher) == 1
    with pytest.raises(InvalidInputError, match="could be read"):
        parser.collect(job, delete_shipped=True)
    assert (shipped_after_a_look(watcher), files_in(job)) == (1, before)


def test_raw_data_stays_beside_an_export_that_only_the_parser_finds_damaged(parser, exported):
    (exported / OUTPUT / "ascend_pytorch_profiler.db").unlink()
    trace = exported / OUTPUT / "trace_view.json"
    content = trace.read_bytes()
    trace.write_bytes(content[: len(content) // 2] + bytes(4096) + content[len(content) // 2 :])
    before = files_in(exported)
    (problem,) = parser.collect(exported.parent, delete_shipped=True).problems
    assert "trace_view.json" in problem.message
    assert files_in(exported) == before


def test_a_capture_stays_while_its_unshipped_files_still_grow(parser, watch, exported):
    """scp writes under the final name."""
    assert shipped_after_a_look(watch(parser.client, exported.parent)) == 1
    wait_for(parser.ranks_by_run)
    watcher = watch(parser.client, exported.parent, delete_shipped=True, quiet_s=0.1)
    raw = next(exported.rglob("stars_soc*slice_0"))
    for _ in range(3):
        raw.write_bytes(raw.read_bytes() + bytes(64))
        watcher.look_if_due()
        time.sleep(0.1)
    assert raw.exists()
    look_until(watcher, lambda: not raw.exists())


def emptied(output):
    (output / "trace_view.json").write_text("[]")
    for path in output.glob("*.csv"):
        path.write_text(path.read_text().partition("\n")[0] + "\n")
    with closing(sqlite3.connect(output / "ascend_pytorch_profiler.db")) as database, database:
        database.execute("DELETE FROM TASK")


def overwritten(output):
    for path in output.iterdir():
        path.write_text("[ERROR] export failed]\n" * 2)


def gzipped_and_cut(output):
    for path in list(output.iterdir()):
        (packed := path.with_name(f"{path.name}.gz")).write_bytes(gzip.compress(path.read_bytes(), 1))
        cut(packed, 0.001)
        path.unlink()


@pytest.mark.parametrize("damage", [emptied, overwritten, gzipped_and_cut])
def test_an_empty_or_broken_export_does_not_supersede_sound_raw_data(parser, load, exported, damage):
    damage(exported / OUTPUT)
    (name,) = parser.collect(exported.parent).runs
    assert [count(run, "kernels") for run in (load(exported), parser.store.open_run(name))] == [KERNEL_COUNT] * 2
