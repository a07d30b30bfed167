"""What deleting a capture's files, by the collector or by hand, leaves on the node and on the server."""

import shutil

import pytest

from npuscope.captures.discovery import find_captures
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from tests.support.collecting import files_in
from tests.support.exports import OUTPUT
from tests.support.mesh import capture_folder
from tests.support.waiting import wait_for


def digests(parser, run):
    return [capture.digest for capture in parser.store.open_run(run).captures]


def test_in_a_folder_of_the_users_own_only_shipped_files_are_deleted(parser, job):
    folder = capture_folder(job, 0).rename(job / "mine")
    (folder / "notes.txt").write_text("keep")
    parser.collect(job, delete_shipped=True)
    assert {path.name for path in files_in(job)} == {"notes.txt", "op_statistic.csv"}


def test_superseded_raw_data_goes_too_from_a_folder_of_the_users_own(parser, exported):
    (exported / "notes.txt").write_text("keep")
    assert parser.collect(exported.parent, delete_shipped=True).problems == []
    assert not list(exported.glob("PROF_*"))
    assert exported / "notes.txt" in files_in(exported)
    assert find_captures(exported.parent).captures == []


def test_shipped_files_stay_where_deleting_them_would_uncover_the_users_own(parser, exported):
    shutil.copy(exported / OUTPUT / "kernel_details.csv", exported)
    before = files_in(exported)
    collected = parser.collect(exported.parent, delete_shipped=True)
    shipped = digests(parser, collected.runs[0])
    parser.collect(exported.parent, delete_shipped=True)
    assert [digests(parser, run) for run in parser.ranks_by_run()] == [shipped]
    assert files_in(exported) == before
    assert [(problem.path, "was not deleted" in problem.message) for problem in collected.problems] == [("rank0", True)]


def test_the_profilers_folder_goes_whole_once_each_of_its_devices_is_shipped(parser, job, tmp_path):
    folder = tmp_path / "msprof" / "PROF_000001"
    for device in (0, 1):
        (summary := folder / f"device_{device}" / "summary").mkdir(parents=True)
        for time in ("20260101000000", "20260102000000"):
            kernels = capture_folder(job, device) / OUTPUT / "kernel_details.csv"
            shutil.copy(kernels, summary / f"op_summary_{device}_1_{time}.csv")
    assert len(parser.collect(folder.parent, delete_shipped=True).runs) == 2
    assert not folder.exists()


@pytest.mark.parametrize("run", ["", "named"])
@pytest.mark.parametrize("lost", [f"{OUTPUT}/kernel_details.csv", f"{OUTPUT}/*.db", f"{OUTPUT}/*.*"])
def test_a_capture_that_lost_files_is_kept_apart_from_the_whole_one(parser, exported, tmp_path, lost, run):
    backup = shutil.copytree(exported, tmp_path / "backup")
    (name,) = parser.collect(exported.parent, run=run).runs
    shipped = digests(parser, name)
    for path in exported.glob(lost):
        path.unlink()
    assert parser.collect(exported.parent, run=run).runs == ["input-leftovers"]
    assert digests(parser, name) == shipped
    shutil.copytree(backup, exported, dirs_exist_ok=True)
    parser.collect(exported.parent, run=run)
    assert parser.ranks_by_run() == {name: 1}


def test_leftovers_that_wait_in_the_queue_beside_the_whole_capture_do_not_replace_it(parser, job):
    shipper = Shipper(parser.client, patience_s=0)
    settings = CollectorSettings([job], "node0", run="whole")
    parser.runner.paused = True
    whole = [shipper.ship(settings.shipment(job, capture)).digest for capture in find_captures(job).captures]
    for trace in list(job.rglob("trace_view.json")):
        trace.unlink()
    for capture in find_captures(job).captures:
        shipper.ship(settings.shipment(job, capture))
    parser.runner.paused = False
    wait_for(lambda: parser.ranks_by_run() == {"whole": 4, "job-leftovers": 4})
    assert set(digests(parser, "whole")) == set(whole)


def test_each_better_source_still_replaces_the_one_that_it_supersedes(parser, exported, tmp_path):
    export = (exported / OUTPUT).rename(tmp_path / "export")
    (exported / OUTPUT).mkdir()
    seen = set()
    for pattern in ("analyse.done", "*.db", "*.*"):
        for path in list(export.glob(pattern)):
            path.rename(exported / OUTPUT / path.name)
        (name,) = parser.collect(exported.parent).runs
        assert parser.ranks_by_run() == {name: 1}
        seen.update(digests(parser, name))
    assert len(seen) == 3
