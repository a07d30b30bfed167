"""Device work that a capture has lost must not pass for idle time."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.exports import OUTPUT, breakdown, count, problems, rewrite_csv, rewrite_json

TEXT = "text-level2/rank0_ascend_pt"
OLD, NEW = "20260716124500", "20260716124548"


def assert_idle_time_is_unknown(run):
    assert breakdown(run)[2] is None
    assert "idle times are unknown" in " ".join(problems(run).values())


@pytest.mark.parametrize("duration", [None, "-1e9"], ids=["cut short", "impossible"])
def test_a_lost_row_of_a_lone_csv(copy_of, load, duration):
    def damage(cells):
        at = cells[0].index("Duration(us)")
        return [*cells[:5], cells[5][:at] + ([duration, *cells[5][at + 1 :]] if duration else []), *cells[6:]]

    rewrite_csv(path := copy_of(TEXT) / OUTPUT / "kernel_details.csv", damage)
    assert_idle_time_is_unknown(load(path))


def test_a_csv_that_is_cut_in_its_last_row_has_no_hole(copy_of, load):
    path = copy_of(TEXT) / OUTPUT / "kernel_details.csv"
    path.write_bytes(path.read_bytes()[:-100])
    assert breakdown(load(path))[2] == pytest.approx(25, abs=1)


def test_a_damaged_op_of_a_lone_trace(copy_of, load):
    def damage(events):
        next(event for event in events if event.get("name", "").startswith("hcom_")).pop("dur")
        return events

    rewrite_json(path := copy_of(TEXT) / OUTPUT / "trace_view.json", damage)
    assert_idle_time_is_unknown(load(path))


def test_a_damaged_kernel_of_a_gpu_trace(tmp_path, load):
    kernels = [{"ph": "X", "cat": "kernel", "name": "gemm", "ts": 10 * n, "dur": 10, "args": {}} for n in range(3)]
    del kernels[1]["dur"]
    (tmp_path / "a.pt.trace.json").write_text(json.dumps({"schemaVersion": 1, "traceEvents": kernels}))
    assert_idle_time_is_unknown(load(tmp_path / "a.pt.trace.json"))


@pytest.mark.parametrize("table", ["COMMUNICATION_OP", "TASK"])
def test_a_row_of_a_database_that_has_no_end(copy_of, load, table):
    path = copy_of("db-level2/rank0_ascend_pt") / OUTPUT / "ascend_pytorch_profiler_0.db"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"UPDATE {table} SET endNs = 0 WHERE rowid = (SELECT min(rowid) FROM {table})")
    run = load(path)
    assert_idle_time_is_unknown(run)
    assert f"rows of {table} without a start or an end; they (1)" in problems(run)[path.name]


@pytest.fixture
def sliced(data, tmp_path):
    """Writes slices of 700 kernels, each given as its number and its time."""
    header, *lines = next((data / "raw-ops/vector").rglob("op_summary*")).read_text().splitlines(keepends=True)

    def write(*slices):
        folder = tmp_path / "rank3" / "PROF_000001_20260716124400000_A" / "mindstudio_profiler_output"
        folder.mkdir(parents=True)
        for index, time in slices:
            (folder / f"op_summary_slice_{index}_{time}.csv").write_text(header + "".join(lines[index * 250 :][:250]))
        return tmp_path / "rank3"

    return write


def test_a_missing_slice(sliced, load):
    run = load(sliced((0, NEW), (2, NEW)))
    assert "lacks slice 1" in problems(run)[f"op_summary_slice_0_{NEW}.csv"]
    assert count(run, "steps", "free_ns IS NOT NULL") == 0


def test_a_slice_that_is_stamped_before_its_first_is_not_missing(sliced, load):
    run = load(sliced((0, OLD), (1, OLD), (2, OLD), (0, NEW), (1, "20260716124547"), (2, NEW)))
    assert (count(run, "kernels"), run.problems) == (700, [])


def test_the_folder_around_msprofs_own_names_the_rank(sliced, load):
    assert load(sliced((0, NEW)).parent).ranks == [3]
