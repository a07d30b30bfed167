import gzip
import json
import sqlite3
from contextlib import closing

import pytest

from npuscope.captures.contents import looks_whole
from npuscope.captures.discovery import find_captures

PROF = "PROF_000001_20260101000000000_A"
RAW = ["host/info.json", "host/data/aging.api_event.data.slice_0", "host/data/aging.api_event.data.slice_0.done"]
WHOLE = {".json": '[{"ph": "X"}]', ".csv": "Name,Start Time(us),Duration(us)\nAdd,1,2\n"}


def device(number):
    return [f"device_{number}/info.json.{number}", f"device_{number}/data/stars_soc.data.{number}.slice_0"]


def under(folder, names):
    return [f"{folder}/{name}" for name in names]


@pytest.fixture
def job(tmp_path):
    return tmp_path / "job"


def write(folder, names):
    for path in (folder / name for name in names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".db":
            with closing(sqlite3.connect(path)) as database:
                database.execute("CREATE TABLE TASK AS SELECT 1 AS startNs")
        else:
            path.write_text(WHOLE.get(path.suffix, "x"))


def found(path):
    return {capture.label: set(capture.files) for capture in find_captures(path).captures}


def test_a_prof_folder_is_a_capture_of_only_the_files_that_are_decoded(job):
    unread = ["host/data/all_file.complete", "host/sqlite/runtime.db", "device_0/data/hbm.data.0.slice_0"]
    write(job / PROF, RAW + device(0) + unread)
    assert found(job) == found(job / PROF / "host" / "data") == {PROF: {*RAW, *device(0)}}


def test_a_prof_folder_belongs_to_the_frameworks_capture_above_it(job):
    files = ["profiler_info_3.json", "FRAMEWORK/torch.op_range", *under(PROF, RAW + device(0))]
    write(job / "a", [*files, f"{PROF}/mindstudio_profiler_output/op_summary_20260101000000.csv"])
    assert found(job) == found(job / "a" / PROF) == {"a": set(files)}


def test_each_device_that_ran_is_a_capture_with_the_hosts_files(job):
    write(job / PROF, [*RAW, *device(0), *device(1), "device_2/info.json.2"])
    assert found(job) == {f"{PROF}/device_{number}": {*RAW, *device(number)} for number in (0, 1)}


def test_only_a_whole_export_supersedes_the_database_and_the_raw_data(job):
    text = under("ASCEND_PROFILER_OUTPUT", ["trace_view.json", "kernel_details.csv"])
    database, raw = "ASCEND_PROFILER_OUTPUT/ascend_pytorch_profiler_0.db", under(PROF, RAW + device(0))
    write(job, [*text, database, *raw])
    info = f"{PROF}/device_0/info.json.0"
    assert found(job) == {"job": {*text, info}}
    (job / text[0]).write_text('[{"ph": "X"}')
    assert found(job) == {"job": {*text, info, database}}
    (job / database).write_text("")
    assert found(job) == {"job": {*text, database, *raw}}


def test_renamed_files_are_recognised_by_what_they_hold(job):
    write(job, ["rank0.json", "rank0 kernels.csv", "rank1.json", "._rank1.json"])
    (job / "config.json").write_text('{"learning_rate": 1}')
    (job / "loss.csv").write_text("step,loss\n")
    assert found(job) == {
        "job/rank0 kernels.csv": {"rank0.json", "rank0 kernels.csv"},
        "job/rank1.json": {"rank1.json"},
    }


@pytest.mark.parametrize("name", ["analyze", "host", "data", "device_0"])
def test_a_users_folder_with_the_name_of_an_inner_one_is_searched_alone(job, name):
    write(job, [f"{name}/kernel_details.csv", "other/kernel_details.csv"])
    assert found(job / name) == {name: {"kernel_details.csv"}}


def test_a_loop_of_links_ends_and_a_broken_link_is_named(job):
    write(job, ["a/kernel_details.csv"])
    (job / "a" / "loop").symlink_to(job)
    (job / "b").symlink_to(job / "gone")
    search = find_captures(job)
    assert ([capture.label for capture in search.captures], list(search.unreadable)) == (["a"], ["b"])


def test_of_two_exports_of_one_kind_only_one_is_read(job):
    own = "ASCEND_PROFILER_OUTPUT/kernel_details.csv"
    write(job, [own, f"{own}.gz", "kernel_details.csv", "op_summary_20260101000000.csv"])
    assert found(job) == {"job": {own}}


def test_older_msprof_exports_lie_in_each_devices_folder(job):
    exports = {
        n: under(f"device_{n}", [f"summary/op_summary_{n}_1.csv", f"timeline/msprof_{n}_1.json"]) for n in (0, 1)
    }
    write(job / PROF, exports[0] + exports[1])
    assert found(job) == {f"{PROF}/device_{number}": set(names) for number, names in exports.items()}


GROUPS = json.dumps({"pg_config": [{"ranks": list(range(20_000))}]})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("rank2.csv", b"Duration(us),Name,Start Time(us)\n"),
        ("rank2.csv", b"Start Time(us),Name,Type,Accelerator Core,Duration(us)\n"),
        ("rank2.csv", b'Kernels\r\n\r\n"task_duration (us)";op_name;"task_start_time (us)"\r\n'),
        ("rank2.csv", "Name,Start\N{NO-BREAK SPACE}Time(us),Duration(us)\n".encode()),
        ("rank2.csv", "Name\tStart Time(us)\tDuration(us)\n".encode("utf-16")),
        ("rank2.csv", "Name,Start Time\uff08us\uff09,Duration\uff08us\uff09\n".encode()),
        ("rank2.json", '[{"ph": "X"}]'.encode("utf-16")),
        ("rank2.json", f'{{"distributedInfo": {GROUPS}, "schemaVersion": 1, "traceEvents": []}}'.encode()),
    ],
    ids=range(8),
)
def test_a_renamed_file_is_recognised_however_it_was_saved(tmp_path, name, content):
    """The reader then takes it, or says what is wrong with it."""
    (tmp_path / name).write_bytes(content)
    (tmp_path / "notes.csv").write_text("Column\nStart Time(us)\nDuration(us)\n")
    assert list(found(tmp_path).values()) == [{name}]


@pytest.mark.parametrize("form", ["whole", "gzipped", "cut"])
def test_a_renamed_database_is_recognised_wherever_its_schema_lies(tmp_path, form):
    for name, last_table in (("rank0.db", "STRING_IDS"), ("mlflow.db", "runs")):
        with closing(sqlite3.connect(path := tmp_path / name)) as database:
            for table in (*(f"table_{number}" for number in range(100)), last_table):
                database.execute(f"CREATE TABLE {table} AS SELECT zeroblob(20000) AS {'column' * 30}")
        content = path.read_bytes()
        path.unlink()
        if form == "gzipped":
            (tmp_path / f"{name}.gz").write_bytes(gzip.compress(content))
        else:
            path.write_bytes(content[: -5_000 if form == "cut" else None])
    assert list(found(tmp_path).values()) == [{"rank0.db.gz" if form == "gzipped" else "rank0.db"}]


@pytest.mark.parametrize(
    ("name", "content", "is_whole"),
    [
        ("a.json", '{"traceEvents": []}'.encode("utf-8-sig"), True),
        ("a.json", '{"traceEvents": []'.encode("utf-8-sig"), False),
        ("a.csv", b"Name\rAdd\r", True),
        ("a.db", b"SQLite format 3\0\0\1".ljust(31, b"\0") + b"\2".ljust(70_000), False),
    ],
    ids=["bom", "bom-cut", "cr", "64k-pages-cut"],
)
def test_a_files_end_is_judged_however_it_was_saved(tmp_path, name, content, is_whole):
    (tmp_path / name).write_bytes(content)
    assert looks_whole(tmp_path / name) is is_whole
