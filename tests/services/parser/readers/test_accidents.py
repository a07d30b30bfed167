"""Each accident gives the clean result, or a problem that names the file and what it costs."""

import codecs
import gzip
import json
import shutil

import pytest

from npuscope.errors import InvalidInputError
from npuscope.tables.communication import COMM_WAITS
from npuscope.tables.device import KERNELS
from npuscope.tables.host import STALLS
from npuscope_parser.local import ingest
from tests.support.exports import OUTPUT, breakdown, count, cut, problems, rewrite_csv, rewrite_json, rows, snapshot

RANK0 = "text-level2/rank0_ascend_pt"
TIMES = (8.868240, 95.962016, 25.032619)
KERNEL_TIMES = ("kernels", "step, start_ns, name")


@pytest.fixture(scope="module")
def clean(data, load):
    return load(data / RANK0)


@pytest.fixture
def capture(copy_of):
    return copy_of(RANK0)


def with_decimal_commas(cells):
    return [
        [cell.replace(".", ",") if cell.strip().replace(".", "").isdecimal() else cell for cell in row] for row in cells
    ]


RESAVED = {
    "bom and crlf": lambda path: path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b"\n", b"\r\n")),
    "blank rows": lambda path: rewrite_csv(
        path, lambda cells: [[], cells[0], [], [""] * len(cells[0]), *cells[1:], []]
    ),
    "upper case header": lambda path: rewrite_csv(path, lambda cells: [[c.upper() for c in cells[0]], *cells[1:]]),
    "full-width brackets": lambda path: path.write_text(
        path.read_text().replace("(us)", "\N{FULLWIDTH LEFT PARENTHESIS}us\N{FULLWIDTH RIGHT PARENTHESIS}")
    ),
    "title": lambda path: rewrite_csv(path, lambda cells: [["Profile of Monday, rank 0"], *cells]),
    "title in GBK": lambda path: path.write_bytes("周一的性能数据\n".encode("gbk") + path.read_bytes()),
    "comment in GBK": lambda path: path.write_bytes(path.read_bytes() + "# 已检查\n".encode("gbk")),
    "semicolons": lambda path: rewrite_csv(path, delimiter=";"),
    "decimal commas": lambda path: rewrite_csv(path, with_decimal_commas, delimiter=";"),
    "columns reversed": lambda path: rewrite_csv(path, lambda cells: [row[::-1] for row in cells]),
}


def test_a_cell_that_is_not_utf8_is_named_and_costs_no_row(capture, clean, load):
    (path,) = capture.rglob("kernel_details.csv")
    path.write_bytes(path.read_bytes().replace(b",dynamic,", ",动态,".encode("gbk"), 1))
    run = load(capture)
    assert "not UTF-8" in problems(run)["kernel_details.csv"]
    assert rows(run, "kernels", "name, start_ns, duration_ns") == rows(clean, "kernels", "name, start_ns, duration_ns")


@pytest.mark.parametrize("how", RESAVED)
def test_a_resaved_csv_reads_as_the_clean_one(capture, clean, load, how):
    for path in capture.rglob("*.csv"):
        RESAVED[how](path)
    run = load(capture)
    assert (snapshot(run), run.problems) == (snapshot(clean), [])


def round_start_times(capture, write):
    def change(cells):
        at = cells[0].index("Start Time(us)")
        return [cells[0], *([*row[:at], write(float(row[at])), *row[at + 1 :]] for row in cells[1:])]

    rewrite_csv(capture / OUTPUT / "kernel_details.csv", change)


@pytest.mark.parametrize("write", ["{:.5E}".format, lambda time: str(int(round(time, -1)))])
def test_the_trace_restores_timestamps_that_a_spreadsheet_rounded(capture, clean, load, write):
    round_start_times(capture, write)
    run = load(capture)
    assert "spreadsheet" in problems(run)["kernel_details.csv"]
    assert snapshot(run, ["steps", "kernels"]) == snapshot(clean, ["steps", "kernels"])


def test_durations_still_count_beside_rounded_timestamps(capture, clean, load):
    round_start_times(capture, "{:.5E}".format)
    run = load(capture / OUTPUT / "kernel_details.csv")
    assert "1.73641E+15" in problems(run)["kernel_details.csv"]
    assert rows(run, "kernel_sums", "sum(total_ns)") == rows(clean, "kernels", "sum(duration_ns)")
    assert rows(run, "kernels", "DISTINCT start_ns") == rows(run, "steps", "free_ns") == [(None,)]


def test_renamed_linked_and_read_only_folders_read_as_the_clean_ones(copy_of, data, load, tmp_path):
    job = copy_of("text-level2").rename(tmp_path / "input" / "训练 [run] #2 100%?")
    (job / "rank1_ascend_pt").rename(job / "rank1_ascend_pt (1)")
    (job / "rank0_ascend_pt").rename(tmp_path / "elsewhere")
    (job / "零").symlink_to(tmp_path / "elsewhere")
    rewrite_json(tmp_path / "elsewhere" / "profiler_metadata.json", lambda metadata: metadata | {"copy": 1})
    paths = list((tmp_path / "elsewhere").rglob("*"))
    for path in paths:
        path.chmod(0o555)
    run = load(tmp_path / "input")
    assert (snapshot(run), run.problems) == (snapshot(load(data / "text-level2")), [])
    assert list((tmp_path / "elsewhere").rglob("*")) == paths


def test_a_path_inside_the_capture_reads_all_of_it(capture, clean, load):
    assert snapshot(load(capture / OUTPUT)) == snapshot(clean)


def test_without_profiler_info_the_rank_comes_from_another_source(copy_of, load):
    job = copy_of("pipeline-4rank")
    (job / "rank_2_ascend_pt" / "profiler_info_2.json").unlink()
    (job / "rank_2_ascend_pt").rename(job / "named by its metadata")
    cut(job / "rank_3_ascend_pt" / "profiler_info_3.json", 0)
    (job / "rank_3_ascend_pt" / "profiler_metadata.json").unlink()
    (job / "rank_3_ascend_pt").rename(job / "named by an empty file")
    for name in ("profiler_info_1.json", "profiler_metadata.json"):
        (job / "rank_1_ascend_pt" / name).unlink()
    assert load(job).ranks == [0, 1, 2, 3]


@pytest.mark.parametrize(("name", "ranks"), [("text-level2", [0, 1]), ("text-level0", [1])])
def test_a_rank_that_nothing_names_is_a_problem_and_displaces_no_other(copy_of, store, name, ranks):
    job = copy_of(name)
    (job / "rank0_ascend_pt" / "profiler_info_0.json").unlink()
    (job / "rank0_ascend_pt").rename(job / "worker")
    found = ingest(store, job)
    run = store.open_run(found.run)
    assert run.ranks == ranks
    assert [problem.path for problem in (*run.problems, *found.left_out)] == ["worker"]


def test_a_trace_without_its_closing_bracket_keeps_every_event(capture, clean, load):
    trace = capture / OUTPUT / "trace_view.json"
    trace.write_bytes(trace.read_bytes().rstrip().removesuffix(b"]"))
    run = load(capture)
    assert (snapshot(run), count(run, "host_spans")) == (snapshot(clean), count(clean, "host_spans"))
    assert "cut short" in problems(run)["trace_view.json"]


@pytest.mark.parametrize("fraction", [0.1, 0.57, 0.93])
def test_a_cut_trace_keeps_its_whole_events(capture, clean, load, fraction):
    trace = capture / OUTPUT / "trace_view.json"
    events = json.loads(trace.read_text())
    kept = events[: int(len(events) * fraction)]
    trace.write_text(json.dumps([*kept, events[len(kept)]])[:-20])
    run = load(capture)
    assert count(run, "host_spans", "kind = 'op'") == sum(event.get("cat") == "cpu_op" for event in kept)
    assert (breakdown(run), rows(run, "links"), list(problems(run))) == (
        TIMES,
        rows(clean, "links"),
        ["trace_view.json"],
    )


def test_a_wrapped_trace_with_numeric_times_is_read(capture, clean, load):
    rewrite_json(
        capture / OUTPUT / "trace_view.json",
        lambda events: {"traceEvents": [e | {"ts": float(e.get("ts", 0))} for e in events], "other": [{"a": "]"}]},
    )
    run = load(capture)
    assert (count(run, "host_spans"), run.problems) == (count(clean, "host_spans"), [])


def test_gzipped_files_read_as_the_plain_ones(capture, clean, load):
    for path in [path for path in capture.rglob("*") if path.is_file()]:
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        path.unlink()
    run = load(capture)
    assert (snapshot(run), run.problems) == (snapshot(clean), [])
    cut(capture / OUTPUT / "trace_view.json.gz", 0.5)
    run = load(capture)
    assert count(run, "host_spans") > 0
    assert list(problems(run)) == ["trace_view.json.gz"]


DAMAGE = {"missing": lambda path: path.unlink(), "empty": lambda path: cut(path, 0), "cut": lambda path: cut(path, 0.6)}


@pytest.mark.parametrize("how", DAMAGE)
@pytest.mark.parametrize(
    "name", ["step_trace_time.csv", "kernel_details.csv", "communication.json", "communication_matrix.json"]
)
def test_other_files_fill_in_for_a_lost_one(capture, clean, load, name, how):
    DAMAGE[how](capture / OUTPUT / name)
    run = load(capture)
    assert list(problems(run)) == [name]
    assert breakdown(run) == pytest.approx(TIMES, abs=1e-3)
    assert rows(run, *KERNEL_TIMES) == rows(clean, *KERNEL_TIMES)
    for table, columns in (("comm_ops", "step, name, group_key, size_bytes"), ("links", "peer, size_bytes")):
        assert rows(run, table, columns) == rows(clean, table, columns)


@pytest.mark.parametrize("how", ["missing", "empty"])
def test_a_rank_without_its_trace_gets_no_all_clear(copy_of, load, how):
    job = copy_of("text-level2")
    DAMAGE[how](job / "rank1_ascend_pt" / OUTPUT / "trace_view.json")
    run = load(job)
    assert run.ranks_with(STALLS) == run.ranks_with(COMM_WAITS) == [0]
    assert [(problem.rank, "host calls" in problem.message) for problem in run.problems] == [(1, True)]


@pytest.mark.parametrize("line_count", [1, 100, 190])
def test_a_kernel_csv_cut_at_a_line_end_gives_way_to_the_trace(capture, clean, load, line_count):
    rewrite_csv(capture / OUTPUT / "kernel_details.csv", lambda cells: cells[:line_count])
    run = load(capture)
    assert rows(run, *KERNEL_TIMES) == rows(clean, *KERNEL_TIMES)
    assert "lacks its last" in problems(run)["kernel_details.csv"]


@pytest.mark.parametrize("damage", [lambda row: row[:6], lambda row: [*row[:9], "#DIV/0!", *row[10:]]])
def test_one_damaged_row_loses_only_that_row(capture, load, damage):
    rewrite_csv(capture / OUTPUT / "kernel_details.csv", lambda cells: [*cells[:5], damage(cells[5]), *cells[6:]])
    run = load(capture / OUTPUT / "kernel_details.csv")
    assert count(run, "kernels") == 186
    assert "1 row" in problems(run)["kernel_details.csv"]


def test_one_unreadable_rank_is_named_and_the_other_is_analysed(copy_of, load):
    job = copy_of("text-level2")
    for path in (job / "rank1_ascend_pt" / OUTPUT).iterdir():
        path.write_bytes(b"\x89junk")
    run = load(job)
    assert (run.ranks, breakdown(run)) == ([0], TIMES)
    assert "rank 1 is left out" in problems(run)["rank1_ascend_pt"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("kernel_details.csv", b"", "is empty"),
        ("kernel_details.csv", b"Name,Duration(us)\nAdd,1\n", r"no column Start Time\(us\)"),
        ("kernel_details.csv", "Name,Duration(us)".encode("utf-16"), "not UTF-8"),
        ("trace_view.json", b'[{"ph": "X", "na', "no whole event"),
        ("trace_view.json", b"[" * 100_000, "nested deeper"),
        ("trace_view.json", b'[{"ph": "X", "args": ' + b"[" * 100_000 + b"]" * 100_000 + b"}]", "nested deeper"),
        ("communication.json", b'{"a":' * 100_000, "nested deeper"),
        ("trace_view.json.gz", b"not gzip", "cannot be expanded"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_when_nothing_is_readable_the_error_gives_the_cause(store, tmp_path, name, content, cause):
    (tmp_path / "input").mkdir()
    (tmp_path / "input" / name).write_bytes(content)
    with pytest.raises(InvalidInputError, match=f"{name}.*{cause}"):
        ingest(store, tmp_path / "input")


def test_of_two_captures_of_one_rank_the_newest_is_reported_and_the_other_named(copy_of, data, store):
    job = copy_of("text-level2")
    for rank in (0, 1):
        shutil.copytree(data / f"db-level2/rank{rank}_ascend_pt", job / f"later_{rank}_ascend_pt")
    found = ingest(store, job)
    run = store.open_run(found.run)
    assert (run.ranks, breakdown(run)[0]) == ([0, 1], 8.900456)
    assert [problem.path for problem in found.left_out] == ["rank0_ascend_pt"]


def test_of_two_jobs_the_newest_is_reported_and_the_other_named(copy_of, store):
    copy_of("text-level0")
    found = ingest(store, copy_of("pipeline-4rank").parent)
    assert store.open_run(found.run).ranks == [0, 1, 2, 3]
    assert [problem.path for problem in found.left_out] == ["text-level0/rank0_ascend_pt"]


def test_a_changed_file_is_read_again(capture, load):
    assert breakdown(load(capture)) == TIMES
    path = capture / OUTPUT / "step_trace_time.csv"
    path.write_text(path.read_text().replace("8868.2", "7868.2"))
    assert breakdown(load(capture))[0] == 7.868240


def test_host_data_without_device_data_gives_stalls_and_no_step_times(capture, load):
    for path in (capture / OUTPUT).iterdir():
        if path.name != "trace_view.json":
            path.unlink()
    rewrite_json(capture / OUTPUT / "trace_view.json", lambda events: [e for e in events if e.get("cat") == "cpu_op"])
    run = load(capture)
    assert (run.steps, breakdown(run), run.ranks_with(KERNELS)) == ([50], (None, None, None), [])
    assert rows(run, "stalls", "kind, idle_ns") == [("dataloader", None)]


@pytest.mark.parametrize("damage", [{"dur": "12,5"}, {"dur": None}, {"dur": 1e300}, {"ts": None}, {"name": None}])
def test_a_damaged_event_is_counted_as_it_is_left_out(capture, clean, load, damage):
    def change(events):
        next(event for event in events if event.get("name") == "aten::empty").update(damage)
        return events

    rewrite_json(capture / OUTPUT / "trace_view.json", change)
    run = load(capture)
    assert "they (1) are left out" in problems(run)["trace_view.json"]
    assert count(run, "host_spans") == count(clean, "host_spans") - 1


def without_names(cells):
    at = cells[0].index("Name")
    return [cells[0], *([*row[:at], "", *row[at + 1 :]] for row in cells[1:])]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_text(path.read_text().splitlines()[0]), "ends in its header"),
        (lambda path: rewrite_csv(path, without_names), "nothing under Name"),
    ],
)
def test_a_csv_without_a_usable_row_names_the_cause(capture, load, damage, cause):
    damage(capture / OUTPUT / "kernel_details.csv")
    with pytest.raises(InvalidInputError, match=cause):
        load(capture / OUTPUT / "kernel_details.csv")


def test_an_idle_rank_is_kept(copy_of, load):
    job = copy_of("text-level0")
    output = job / "rank1_ascend_pt" / OUTPUT
    rewrite_csv(output / "kernel_details.csv", lambda cells: cells[:1])
    rewrite_csv(output / "step_trace_time.csv", lambda cells: [cells[0], ["50"] + ["0"] * 9])
    rewrite_json(output / "trace_view.json", lambda events: [e for e in events if e.get("cat") == "cpu_op"])
    run = load(job)
    assert (run.ranks, breakdown(run, 1), run.problems) == ([0, 1], (0, 0, 0), [])


def test_ranks_with_different_cann_versions_make_one_run(copy_of, data, load):
    job = copy_of("text-level2")
    output = job / "rank1_ascend_pt" / OUTPUT
    renamed = {"HCCL": "COMMUNICATION", "Block Dim": "Block Num", "Mix Block Dim": "Mix Block Num"}
    rewrite_csv(
        output / "kernel_details.csv",
        lambda cells: [["1" if at else "Device_id", *(renamed.get(c, c) for c in row)] for at, row in enumerate(cells)],
    )
    trace = output / "trace_view.json"
    trace.write_text(trace.read_text().replace('"name": "HCCL"', '"name": "Communication"'))
    assert snapshot(load(job)) == snapshot(load(data / "text-level2"))


def test_a_secret_in_the_jobs_environment_is_not_stored(capture, load):
    variables = dict.fromkeys(["HF_TOKEN", "aws_secret_access_key", "WANDB_API_KEY", "TOKENIZERS_PARALLELISM"], "x")
    rewrite_json(capture / "profiler_metadata.json", lambda _: {"ENV_VARIABLES": variables})
    assert rows(load(capture), "settings", "name", "kind = 'environment'") == [("TOKENIZERS_PARALLELISM",)]
