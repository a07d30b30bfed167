import csv
import json
import shutil

import pytest

from npuscope.tables.host import STALLS
from tests.support.exports import MS, OUTPUT, breakdown, count, problems, rewrite_csv, rewrite_json, rows


def test_the_vendors_step_breakdown_is_kept(data, load):
    run = load(data / "text-level2")
    assert breakdown(run) == (8.868240, 95.962016, 25.032619)
    assert run.problems == []


def test_start_times_keep_every_digit(data, load):
    with (data / "text-level2/rank0_ascend_pt" / OUTPUT / "kernel_details.csv").open() as file:
        exported = [row for row in csv.DictReader(file) if row["Accelerator Core"] != "HCCL"]
    expected = sorted((int(row["Start Time(us)"].strip().replace(".", "")), row["Name"]) for row in exported)
    assert rows(load(data / "text-level2"), "kernels", "start_ns, name", "rank = 0") == expected


def test_declared_groups_and_sizes_are_read(data, load):
    run = load(data / "pipeline-4rank")
    assert rows(run, "ranks", "DISTINCT world_size, pp_size, dp_size") == [(4, 2, 2)]
    assert {group.order for group in run.groups.values() if group.role == "pp"} == {(0, 2), (1, 3)}
    assert [breakdown(run, rank)[0] for rank in (0, 2)] == pytest.approx([231, 401], abs=1)


def test_the_layout_of_2023_shows_its_rdma_links(data, load):
    run = load(data / "rdma-2023")
    matrix = json.loads((data / "rdma-2023/test_rank_0" / OUTPUT / "communication_matrix.json").read_text())
    sent_mb = sum(
        link["Transit Size(MB)"]
        for section in matrix["step2"].values()
        for name, links in section.items()
        for link in links.values()
        if link["Transport Type"] == "RDMA" and not name.startswith("Total")
    )
    ((size_bytes,),) = rows(run, "links", "sum(size_bytes)", "rank = 0 AND transport = 'RDMA'")
    assert size_bytes == pytest.approx(sent_mb * 1e6) != 0
    assert "spreadsheet" in problems(run)["memory_record.csv"]


def test_a_lone_kernel_csv_is_a_run(data, load):
    run = load(data / "single-files/aicpu/kernel_details.csv")
    ((cast_count, total_ns),) = rows(run, "kernels", "count(*), sum(duration_ns)", "core = 'AI_CPU'")
    assert (cast_count, round(total_ns / 1000)) == (7, 785)


def test_a_lone_trace_without_task_types_gives_the_vendors_overlap_lanes(data, load):
    computing, _, free = breakdown(load(data / "single-files/host-bound"))
    assert (computing, free) == pytest.approx((1.78825, 9.48167), abs=1e-4)


def test_an_exported_step_without_a_number_is_step_0(data, load):
    run = load(data / "raw-llm")
    assert (run.steps, count(run, "kernels", "step = 0"), round(breakdown(run)[0], 3)) == ([0], 3957, 44.876)


def test_cann_calls_alone_are_no_all_clear_for_the_dataloader(data, load):
    run = load(data / "raw-llm")
    assert count(run, "host_spans", "kind = 'api'") == 15319
    assert run.ranks_with(STALLS) == []


@pytest.fixture
def msprof(copy_of):
    """The `mindstudio_profiler_output` of 700 kernels."""
    (prof,) = copy_of("raw-ops/vector").iterdir()
    output = shutil.move(prof / "mindstudio_profiler_output", prof.parent)
    shutil.rmtree(prof)
    return prof.parent / output


def test_slices_are_joined_and_an_older_export_is_ignored(load, msprof):
    (summary,), (trace,) = msprof.glob("op_summary*"), msprof.glob("msprof*")
    whole = rows(load(msprof), "kernels")
    header, *lines = summary.read_text().splitlines(keepends=True)
    events = json.loads(trace.read_text())
    summary.rename(msprof / "op_summary_20250101000000.csv")
    trace.unlink()
    for index, time in enumerate(("20260716124548", "20260716124551")):
        (msprof / f"op_summary_slice_{index}_{time}.csv").write_text(header + "".join(lines[index * 400 :][:400]))
        (msprof / f"msprof_slice_{index}_{time}.json").write_text(json.dumps(events[index::2]))
    run = load(msprof)
    assert (len(whole), rows(run, "kernels"), run.problems) == (700, whole, [])
    assert count(run, "host_spans") == 742


def test_the_runtimes_own_task_on_the_ai_cpu_is_no_kernel(data, load):
    # The export's op_summary has 900 kernels, and its trace's Computing lane adds up to 19.55 ms.
    run = load(next((data / "raw-ops/mixed-and-aicpu").rglob("msprof_*.json")))
    assert count(run, "kernels") == 900
    assert rows(run, "steps", "round(computing_ns / 1e6, 2)") == [(19.55,)]


def test_a_second_device_in_an_export_is_not_mixed_in(load, msprof):
    rewrite_csv(next(msprof.glob("op_summary*")), lambda cells: cells + [["1", *row[1:]] for row in cells[1:]])
    run = load(msprof)
    assert count(run, "kernels") == 700
    assert "only device 0" in run.problems[0].message


def test_msprofs_flat_communication_files_get_their_steps_from_the_iterations(copy_of, load):
    (prof,) = copy_of("raw-synthetic-hccl").iterdir()
    for folder in ("host", "device_0/data"):
        shutil.rmtree(prof / folder)
    run = load(prof)
    assert (run.ranks, run.steps) == ([3], [1, 2, 3, 4])
    assert rows(run, "steps", "end_ns - start_ns", "step = 2") == [(8_015_460,)]
    assert rows(run, "all_reduces", "end_ns - start_ns", "iteration = 2") == [(88_100,)]
    # The last of the 20 ops starts after the last iteration.
    assert (count(run, "comm_ops", "step > 0"), count(run, "links", "step > 0")) == (19, 19)


def test_the_310bs_counter_names_are_read(data, load):
    assert rows(load(data / "raw-310b"), "kernels", "cube_scalar_ratio, vector_vec_ratio") == [(0.959, 0.022)]


def test_mindspores_export_reads_like_torchs(copy_of, load):
    folder = copy_of("text-level2/rank1_ascend_pt")
    capture = folder.rename(folder.with_name("node_1_20250109_ascend_ms"))
    info = {"profiler_parameters": {"profiler_level": "Level1"}, "ms_profiler_info": {}, "ms_version": "2.5.0"}
    (capture / "profiler_info_1.json").write_text(json.dumps(info))

    def as_mindspore(event):
        if event.get("args", {}).get("name") == "Python":
            event["args"]["name"] = "MindSpore"
        return event | ({"cat": ""} if event.get("cat") == "cpu_op" else {})

    rewrite_json(capture / OUTPUT / "trace_view.json", lambda events: list(map(as_mindspore, events)))
    run = load(capture)
    assert rows(run, "ranks", "rank, framework, framework_version, level") == [(1, "mindspore", "2.5.0", 1)]
    assert count(run, "host_spans", "name = 'ProfilerStep#50'") == 1


def test_mindspores_graph_mode_gives_iterations_and_their_communication(data, load):
    run = load(data / "mindspore-pipeline")
    assert (run.ranks, run.steps) == ([0, 1, 2, 3], [1, 2, 3, 4, 5])
    ((length_ns, communication_ns, computing_ns),) = rows(
        run, "steps", "end_ns - start_ns, communication_ns, computing_ns", "rank = 0 AND step = 2"
    )
    assert (round(length_ns / MS, 3), round(communication_ns / MS, 3), computing_ns) == (181.013, 175.035, None)


def test_graph_mode_ranks_stay_one_run_though_their_hosts_count_from_start_up(copy_of, load):
    folder = copy_of("mindspore-pipeline")
    rewrite_csv(
        folder / "step_trace_raw_3_detail_time.csv",
        lambda cells: [[f"5{cell}" if len(cell) == 13 and cell.isdecimal() else cell for cell in row] for row in cells],
    )
    assert load(folder).ranks == [0, 1, 2, 3]


def test_mindspores_parallel_strategy_is_read(data, load):
    run = load(data / "mindspore-strategy")
    assert rows(run, "parallel_strategy") == [(rank, "auto_parallel", 1, 0, "[[0, 1]]") for rank in (0, 1)]
