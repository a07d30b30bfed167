"""The files on a node that a collector reads."""

import json
import shutil

import pytest

from npuscope.captures.discovery import Capture, find_captures
from npuscope_collector.finishing import EXPORT_ORDERED, unfinished_reason
from npuscope_collector.rank_table import Seat, find_seat
from tests.support.exports import OUTPUT, rewrite_json
from tests.support.mesh import capture_folder


def reasons(path):
    return {unfinished_reason(capture) for capture in find_captures(path).captures}


@pytest.mark.parametrize(
    "name", ["text-level2", "pipeline-4rank", "db-level2", "kineto-8rank", "raw-level1", "raw-llm", "text-steps"]
)
def test_real_finished_captures_count_as_finished(data, name):
    assert reasons(data / name) == {None}


def test_a_real_raw_capture_without_its_end_is_unfinished(data):
    assert reasons(data / "raw-unfinished") == {"device_0 has no end_info"}


EXPORTING = {"the export on the node has not ended"}


def made_by(folder, version):
    rewrite_json(next(folder.glob("profiler_info*")), lambda info: info | {"torch_npu_version": version})
    return folder


@pytest.mark.parametrize("version", ["2.7.1.post4", "2.8.0.post4", "2.9.0.post2", "2.10.0", "2.11.0+git1a2b"])
def test_from_26_0_0_an_export_counts_only_once_it_is_marked_done(job, version):
    folder = made_by(capture_folder(job, 0), version)
    (folder / "FRAMEWORK").mkdir()
    assert reasons(folder) == EXPORTING
    (folder / OUTPUT / "analyse.done").touch()
    assert reasons(folder) == {None}
    (folder / "profiler_metadata.json").write_text('{"ENV')
    assert reasons(folder) == {"profiler_metadata.json is cut short"}


@pytest.mark.parametrize("has_framework", [True, False])
@pytest.mark.parametrize("version", ["2.7.1.post2", "2.7.1.post2.dev20251226", "2.9.0", "2.1.0.post17", None])
def test_an_older_export_has_ended_once_its_sqlite_folders_are_gone(exported, tmp_path, version, has_framework):
    """Goes through the stages of torch_npu's ProfilingParser."""
    (made_by(exported, version) / OUTPUT / "analyse.done").unlink()
    results = (exported / OUTPUT).rename(tmp_path / "results")
    if has_framework:
        (exported / "FRAMEWORK").mkdir()
    (exported / OUTPUT).mkdir()
    assert reasons(exported) == EXPORTING
    scratch = [side / "sqlite" for pattern in ("PROF_*/host", "PROF_*/device_*") for side in exported.glob(pattern)]
    for folder in scratch:
        folder.mkdir()
    results.rename(exported / OUTPUT)
    for folder in scratch:
        assert reasons(exported) == EXPORTING
        folder.rmdir()
    assert reasons(exported) == {None}


def test_an_ordered_export_is_awaited_before_it_has_begun(exported):
    shutil.rmtree(exported / OUTPUT)
    assert reasons(exported) == {None}
    rewrite_json(exported / "profiler_metadata.json", lambda metadata: metadata | {EXPORT_ORDERED: "ordered"})
    assert reasons(exported) == EXPORTING


@pytest.mark.parametrize(
    ("name", "is_in_flight"),
    [
        (f"{OUTPUT}/.trace_view.json.aB3xYz", True),
        (f"{OUTPUT}/.operator_details.csv.000000", True),
        (f"{OUTPUT}/trace_view.json.filepart", True),
        (f"{OUTPUT}/trace_view.json.1a2b3c4d.partial", True),
        (f"{OUTPUT}/trace_view.json.6eAf01B2", True),
        (f"{OUTPUT}/.syncthing.trace_view.json.tmp", True),
        (f"{OUTPUT}/trace_view.json._COPYING_", True),
        ("FRAMEWORK/torch.op_range.part", True),
        (".profiler_metadata.json.Qq11Zz", True),
        (f"{OUTPUT}/.~tmp~/trace_view.json", True),
        (f"{OUTPUT}/.trace_view.json.swp", False),
        (f"{OUTPUT}/kernel_details.csv.20260101", False),
        (".model.pt.aB3xYz", False),
        ("config.json.tmp", False),
    ],
)
def test_a_file_in_flight_means_not_finished(job, name, is_in_flight):
    path = capture_folder(job, 0) / name
    path.parent.mkdir(exist_ok=True)
    path.touch()
    (reason,) = reasons(capture_folder(job, 0))
    assert (reason or "").endswith("is still being copied") is is_in_flight


VERSION_1 = {"server_list": [{"server_id": "节点", "device": [{"device_id": "3", "rank_id": "11"}]}]}


@pytest.mark.parametrize(
    ("content", "seat"),
    [
        (json.dumps(VERSION_1, ensure_ascii=False).encode("utf-8-sig"), Seat("节点", 3)),
        (json.dumps(VERSION_1).encode("utf-16"), Seat("节点", 3)),
        (json.dumps({"version": "2.0", "rank_list": [{"rank_id": 11, "device_id": 3}]}).encode(), Seat(None, 3)),
        (json.dumps(VERSION_1 | {"status": "initializing"}).encode(), None),
        (b'{"server_list": [{"device": 1', None),
        (b"[]", None),
    ],
)
def test_each_form_of_rank_table(tmp_path, content, seat):
    (tmp_path / "hccl.json").write_bytes(content)
    assert find_seat(Capture(tmp_path / "a", ("profiler_info_11.json",), "a"), tmp_path, None) == seat
