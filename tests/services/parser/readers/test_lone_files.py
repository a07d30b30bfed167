"""Kernel lists and traces as people pass them around."""

import json

import pytest

from tests.support.exports import breakdown, count, problems, rows

START_US = 1_750_000_000_000_000
COUNT = 50


def write_kernels(folder, *last_lines, durations=None):
    """Each kernel runs for 8 of every 10 microseconds, and the last is named like a row of sums."""
    names = ["Add"] * (COUNT - 1) + ["Sum"]
    lines = [f"4,{name},2,{START_US + 10 * n}.5,{(durations or {}).get(n, 8)}" for n, name in enumerate(names)]
    header = "Model ID,Name,Stream ID,Start Time(us),Duration(us)"
    (path := folder / "kernels.csv").write_text("\n".join([header, *lines, *last_lines, ""]))
    return path


@pytest.mark.parametrize(
    "lines",
    [
        [f"Total,,100,{COUNT * START_US},400"],
        [f",合计,,{COUNT * START_US:E},400"],
        [",,,,", "Sum,,,,400", "Average,,,,8"],
        ["Total:,400"],
    ],
)
def test_a_totals_row_is_no_kernel(tmp_path, load, lines):
    run = load(write_kernels(tmp_path, *lines))
    assert (count(run, "kernels"), run.problems) == (COUNT, [])
    assert breakdown(run) == pytest.approx((0.4, 0, 0.098))


def test_sums_without_a_label_are_named_and_cost_nothing(tmp_path, load):
    run = load(write_kernels(tmp_path, f",,,{COUNT * START_US},400"))
    assert "1 row that is cut short or damaged" in problems(run)["kernels.csv"]
    assert breakdown(run) == pytest.approx((0.4, 0, 0.098))


@pytest.mark.parametrize("text", ["1,234.5", "1.234,5", "1 234,5", "1\N{NARROW NO-BREAK SPACE}234.5"])
def test_a_number_with_grouped_digits_is_read(tmp_path, load, text):
    run = load(write_kernels(tmp_path, durations={COUNT - 1: f'"{text}"'}))
    assert (rows(run, "kernels", "max(duration_ns)"), run.problems) == ([(1_234_500,)], [])


def test_a_comma_that_can_be_either_mark_is_not_guessed(tmp_path, load):
    run = load(write_kernels(tmp_path, durations={COUNT - 1: '"1,234"'}))
    assert "'1,234' under Duration(us), where a number belongs" in problems(run)["kernels.csv"]


def test_a_kernel_that_outlasts_those_after_it_on_its_stream_is_left_out(tmp_path, load):
    run = load(write_kernels(tmp_path, durations={3: 2_000_000}))
    assert "impossible duration_ns (2000000000)" in problems(run)["kernels.csv"]
    assert (count(run, "kernels"), breakdown(run)) == (COUNT - 1, (None, None, None))


def test_a_kernel_may_overlap_the_next_few(tmp_path, load):
    assert load(write_kernels(tmp_path, durations={3: 35})).problems == []


def write_traces(folder, names):
    folder.mkdir()
    for place, name in enumerate(names):
        kernel = {"ph": "X", "cat": "kernel", "name": "gemm", "ts": START_US, "dur": 100 + place, "args": {}}
        (folder / name).write_text(json.dumps({"schemaVersion": 1, "traceEvents": [kernel]}))
    return folder


@pytest.mark.parametrize("name", ["1736412474.25-TP-{0}.trace.json", "run-TP-{0}-DP-0-PP-0-EP-{0}.trace.json"])
def test_sglangs_file_names_give_the_rank(tmp_path, load, name):
    assert load(write_traces(tmp_path / "job", map(name.format, range(3)))).ranks == [0, 1, 2]


def test_a_later_stages_tensor_parallel_rank_is_not_taken_for_the_jobs(tmp_path, load):
    run = load(write_traces(tmp_path / "job", ["run-TP-3-PP-1.trace.json"]))
    assert rows(run, "ranks", "rank_known") == [(False,)]


def test_an_empty_file_that_is_named_for_a_rank_is_a_problem(tmp_path, load):
    folder = write_traces(tmp_path / "job", ["rank0.json"])
    for name in ("rank1.json", "notes.json"):
        (folder / name).touch()
    run = load(folder)
    assert (run.ranks, list(problems(run))) == ([0], ["rank1.json"])
    assert "is empty" in problems(run)["rank1.json"]
