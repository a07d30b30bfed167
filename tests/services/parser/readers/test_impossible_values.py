"""A value that no job can have costs its own row or file, and nothing of the other ranks."""

import json
import shutil

import pytest

from npuscope.captures.ranks import rank_in_file_name, rank_in_name
from npuscope.errors import InvalidInputError
from npuscope.groups import MOST_RANKS, infer_order
from npuscope_parser.readers.values import parse_op_name
from npuscope_simulator import Job, simulate, write_text
from tests.support.command_line import command
from tests.support.exports import OUTPUT, count, problems, rewrite_csv, rewrite_json, rows
from tests.support.raw_captures import at, decode, finish, kernel_run, new_recorder

HUGE = 10**12
DAY_US = 86_400 * 10**6


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    job = Job(dp=2, tp=1, pp=1, steps=2, micro_batches=1, layers=1)
    return write_text(simulate(job), tmp_path_factory.mktemp("clean"))[0]


@pytest.fixture
def capture(clean, tmp_path):
    """Rank 0, beside a healthy rank 1."""
    return shutil.copytree(clean.parent, tmp_path / "job") / clean.name


def set_members(path, name, value):
    def changed(members):
        return members | {name: value} if name in members else members

    path.write_text(json.dumps(json.loads(path.read_text(), object_hook=changed)))


def set_cells(path, header, value, row_count):
    def change(cells):
        for row in cells[1 : 1 + row_count]:
            row[cells[0].index(header)] = value
        return cells

    rewrite_csv(path, change)


def damage(capture):
    decoded = decode(capture)
    return " ".join([*decoded.damage, *(str(lost.reason) for lost in decoded.data.lost_files)])


def test_an_impossible_rank_world_size_or_peer_leaves_the_job_at_its_size(capture, load):
    set_members(capture / "profiler_info_0.json", "rank_id", HUGE)
    set_members(capture / "profiler_metadata.json", "world_size", HUGE)
    set_members(capture / OUTPUT / "trace_view.json", "dst rank", HUGE)
    run = load(capture.parent)
    assert (run.ranks, run.coverage.world_size, list(run.coverage.missing_ranks)) == ([0, 1], 2, [])
    assert {name: message.partition(f" ({HUGE})")[0] for name, message in problems(run).items()} == {
        "profiler_info_0.json": "has an impossible rank",
        "profiler_metadata.json": "has an impossible world_size",
        "trace_view.json": "has an impossible peer",
    }


@pytest.mark.parametrize("member", [HUGE, -1])
def test_a_file_that_declares_an_impossible_member_is_left_out(capture, member):
    set_members(capture / "profiler_metadata.json", "global_ranks", [0, member])
    assert f"a group has rank {member}" in damage(capture)


def test_a_gpu_trace_cannot_make_a_group_of_any_size(tmp_path, load):
    kernel = {"ph": "X", "cat": "kernel", "name": "ncclDevKernel_AllReduce", "ts": 1, "dur": 1, "args": {}}
    trace = {"schemaVersion": 1, "distributedInfo": {"rank": 0, "world_size": HUGE}, "traceEvents": [kernel]}
    (tmp_path / "a.pt.trace.json").write_text(json.dumps(trace))
    with pytest.raises(InvalidInputError, match="a job's ranks run from 0 to 262,143"):
        load(tmp_path)


def test_a_number_in_a_name_is_a_rank_only_below_the_limit():
    assert [rank_in_name(f"rank{number}") for number in (MOST_RANKS - 1, MOST_RANKS)] == [MOST_RANKS - 1, None]
    assert rank_in_file_name("profiler_info_9999999.json") is None


def test_members_are_not_guessed_past_the_limit():
    assert infer_order({0: 0, 1: MOST_RANKS - 1}, 3, is_only_group=False) == (0, MOST_RANKS - 1, None)


def test_many_groups_with_a_far_peer_are_not_listed_place_by_place(capture, load):
    link = {f"0-{MOST_RANKS - 1}": {"Transport Type": "HCCS", "Transit Size(MB)": 1, "Transit Time(ms)": 1}}
    totals = {f"allreduce-total@{key}": link for key in range(1000, 1100)}
    rewrite_json(capture / OUTPUT / "communication_matrix.json", lambda _: {"step10": {"collective": totals}})
    run = load(capture.parent)
    assert run.coverage.world_size == 2
    assert "places in groups" in run.problems[0].message


@pytest.mark.parametrize(
    ("header", "value"),
    [("Start Time(us)", "1"), ("Start Time(us)", "4" * 16), ("Duration(us)", "-5"), ("Duration(us)", "9e15")],
)
def test_a_kernel_at_an_absurd_time_is_left_out(clean, capture, header, value):
    set_cells(capture / OUTPUT / "kernel_details.csv", header, value, 1)
    decoded = decode(capture)
    assert len(decoded.rows("kernels")) == len(decode(clean).rows("kernels")) - 1
    assert "such rows of kernels (1) are left out" in decoded.damage[0]


def test_durations_whose_sum_no_double_holds_are_added_exactly(tmp_path, load):
    lines = [f"a,{1_750_000_000_000_001 + place},{29 * DAY_US}\n" for place in range(5)]
    (tmp_path / "kernel_details.csv").write_text("".join(["Name,Start Time(us),Duration(us)\n", *lines]))
    assert rows(load(tmp_path), "kernel_sums", "total_ns") == [(5 * 29 * DAY_US * 1000,)]


def test_an_absurd_packet_count_costs_no_rank_its_report(capture, tmp_path):
    set_members(capture / OUTPUT / "communication.json", "Size Distribution", {"18.9": [9 * 10**15, 1]})
    report = command(tmp_path / "store", "analyze", capture.parent, "--json").json
    assert {link["rank"] for link in report["links"]} == {0, 1}
    assert "impossible packet_count" in report["problems"][0]["message"]


def test_deep_nesting_in_the_middle_of_a_trace_is_read_like_any_text(tmp_path, load):
    event = '{"ph": "X", "cat": "cpu_op", "name": "a", "pid": 1, "tid": 1, "ts": 1, "dur": 1, "args": {%s}}'
    deep = event % f'"Input Dims": {"[" * 10**6}{"]" * 10**6}'
    (tmp_path / "trace_view.json").write_text(f"[{','.join([event % ''] * 500 + [deep] + [event % ''] * 500)}]")
    assert count(load(tmp_path), "host_spans") == 1001


@pytest.mark.parametrize("name", ["x" * 201, "a\0b", "feature/x"])
def test_a_run_name_that_breaks_the_rule_is_ignored(capture, name):
    rewrite_json(capture / "profiler_metadata.json", lambda metadata: metadata | {"npuscope_run": name})
    decoded = decode(capture)
    assert decoded.rows("ranks", "run_name", "world_size") == [(None, 2)]
    assert "run name" in decoded.damage[0]


# A pattern that backtracks would take hours over each of the next three texts.
def test_an_op_with_a_very_long_name_is_understood():
    assert parse_op_name(f"{'x' * 10**6}-/{'y' * 10**6} AllReduce-op7") == ("allReduce", None)


def test_a_trace_that_ends_in_blanks_is_read_as_cut(clean, capture):
    trace = capture / OUTPUT / "trace_view.json"
    trace.write_text(trace.read_text().rstrip().removesuffix("]") + " " * 10**6)
    assert "is cut short" in damage(capture)


def test_a_raw_clock_file_with_a_very_long_word_is_read(tmp_path):
    recorder = new_recorder()
    recorder.kernel(kernel_run("Add", 1, at(10, 20)))
    folder = finish(recorder, tmp_path)
    with (folder / "host" / "host_start.log").open("a") as file:
        file.write("\n" + "x" * 10**6)
    assert decode(folder).rows("kernels", "duration_ns") == [(10_000,)]


def test_a_device_number_too_large_for_the_api_is_ignored(capture, tmp_path):
    rewrite_csv(capture / OUTPUT / "kernel_details.csv", lambda cells: [["Device_id", *cells[0]], [2**31, *cells[1]]])
    report = command(tmp_path / "store", "analyze", capture.parent, "--json").json
    assert report["coverage"]["ranks"] == [0, 1]
    assert "impossible device_id" in " ".join(problem["message"] for problem in report["problems"])


@pytest.mark.parametrize("name", ["communication.json", "communication_matrix.json"])
def test_a_text_where_a_time_belongs_is_not_repeated_a_million_times(capture, name):
    set_members(capture / OUTPUT / name, "Transit Time(ms)", "x" * 100)
    assert "could not convert string to float" in damage(capture)


@pytest.mark.parametrize("part", ["Computing", "Communication", "Communication(Not Overlapped)", "Free"])
def test_a_negative_part_of_a_step_is_worked_out_from_the_kernels_instead(capture, clean, part):
    set_cells(capture / OUTPUT / "step_trace_time.csv", part, "-1e9", 1)
    assert "such rows of steps (1) are left out" in damage(capture)
    columns = ("computing_ns", "communication_ns", "exposed_communication_ns", "free_ns")
    assert decode(capture).rows("steps", *columns)[0] == pytest.approx(
        decode(clean).rows("steps", *columns)[0], abs=1e4
    )


@pytest.mark.parametrize(
    ("text", "is_reported"), [("-nan", False), ("NAN", False), ("inf", True), ("-5", True), ("85", True)]
)
def test_a_ratio_that_cannot_be_true_is_unknown_and_its_kernel_stays(capture, clean, text, is_reported):
    set_cells(capture / OUTPUT / "kernel_details.csv", "aic_mac_ratio", text, 10**6)
    durations = decode(clean).rows("kernels", "duration_ns")
    assert decode(capture).rows("kernels", "duration_ns", "cube_mac_ratio") == [(*row, None) for row in durations]
    assert (f"impossible cube_mac_ratio ({text})" in damage(capture)) == is_reported
