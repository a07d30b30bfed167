"""Older exports, newer chips, and what a capture leaves unsaid."""

import json
import re
import sqlite3
from contextlib import closing

import pytest

from npuscope_parser.readers.assembly.inference import type_in_name
from tests.support.exports import MS, OUTPUT, count, problems, rewrite_csv, rewrite_json, rows
from tests.support.tuner import ask

DATABASE = f"{OUTPUT}/ascend_pytorch_profiler_0.db"


def test_an_export_of_2023_gives_iterations_collectives_and_the_jobs_size(data, load):
    run = load(data / "msprof-2023")
    assert (run.steps, run.coverage.world_size, run.problems) == (list(range(1, 11)), 6, [])
    assert rows(run, "steps", "round((end_ns - start_ns) / 1e6)", "step = 1") == [(48,), (58,)]
    assert (count(run, "iterations", "model_id = 2 AND fp_start_ns > start_ns"), count(run, "all_reduces")) == (10, 20)
    ends = "max(start_ns + duration_ns) - min(start_ns + duration_ns)"
    matched = run.rows(f"SELECT count(*), {ends} FROM comm_ops WHERE group_key IS NOT NULL GROUP BY step, group_key")
    assert [(members, apart_ns < 0.1 * MS) for members, apart_ns in matched] == [(2, True)] * 10


@pytest.mark.parametrize("name", ["text-level2", "pipeline-4rank", "single-files/aicpu"])
def test_a_type_taken_from_a_name_is_the_one_that_the_vendor_records(data, load, name):
    recorded = dict(rows(load(data / name), "kernels", "DISTINCT name, op_type"))
    found = {name: op_type for name in recorded if (op_type := type_in_name(name))}
    # The graph engine can run a variant of the op that it names: StridedSlice12 is a StridedSliceD.
    assert [name for name, op_type in found.items() if not re.fullmatch(rf"{op_type}(D|V\d)?", recorded[name])] == []
    assert len(found) > 0.8 * len(recorded)


@pytest.mark.parametrize(
    ("name", "op_type"),
    [
        ("Default/network/fc3-Dense/MatMul-op270", "MatMul"),
        ("MatMulV212", "MatMulV2"),
        ("Relu6", "Relu6"),
        ("Default/FusionOp_BiasAdd_ReluV2-op532", None),
        ("triton_poi_fused_add_0", None),
    ],
)
def test_only_an_evident_type_is_taken_from_a_name(name, op_type):
    assert type_in_name(name) == op_type


def test_a_level0_capture_without_framework_ops_has_types_and_launches(data, load):
    run = load(data / "raw-llm")
    assert count(run, "kernels", "op_type = 'Transpose'") == 222 + 144 + 144 + 72
    # The device waits for each launch, and its clock is some 40 us behind the host's.
    assert count(run, "launches", "abs(device_start_ns - host_ns) < 50000") == count(run, "kernels") == 3957


def test_msprofs_own_trace_gives_launches(data, load):
    run = load(next((data / "raw-llm").rglob("trace_view.json")))
    assert count(run, "launches", "device_start_ns IN (SELECT start_ns FROM kernels)") == 3957


def counter(die, time_us, megahertz):
    return {"ph": "C", "name": f"AI Core Freq Die {die}", "pid": 9, "ts": str(time_us), "args": {"MHz": megahertz}}


def test_a_950s_trace_gives_simt_kernels_and_its_slowest_dies_clock(tmp_path, load):
    kernel = {
        "ph": "X",
        "name": "gather",
        "pid": 1,
        "tid": 2,
        "ts": "5",
        "dur": 40,
        "args": {"Task Type": "KERNEL_SIMT"},
    }
    clocks = [counter(0, 0, 1650), counter(0, 30, 1600), counter(1, 10, 1200), counter(1, 40, 1650)]
    (tmp_path / "trace_view.json").write_text(json.dumps([kernel, *clocks]))
    run = load(tmp_path / "trace_view.json")
    assert rows(run, "kernels", "name, core") == [("gather", "AI_VECTOR_CORE")]
    assert [clock for _, clock in rows(run, "frequencies", "start_ns, clock_mhz")] == [1650, 1200, 1200, 1600]


def test_ub_traffic_in_the_summary_files_counts(data, copy_of, load):
    folder = copy_of("text-level2/rank0_ascend_pt")
    for path in folder.rglob("communication*.json"):
        rewrite_json(path, lambda document: json.loads(json.dumps(document).replace('"HCCS"', '"UB"')))
    run, original = load(folder), load(data / "text-level2/rank0_ascend_pt")
    assert rows(run, "comm_ops", "size_bytes") == rows(original, "comm_ops", "size_bytes")
    assert count(run, "comm_sizes", "transport = 'UB'") == count(original, "comm_sizes", "transport = 'HCCS'") > 0


def change_database(folder, script):
    with closing(sqlite3.connect(folder / DATABASE)) as database:
        database.executescript(script)


def test_an_a3_does_not_get_the_a2s_rating(copy_of, load, shared_store):
    def is_rated(run, **hardware):
        links = ask(shared_store, run, "ListLinks", hardware=hardware).links
        return {link.HasField("utilization_ratio") for link in links if link.transport == "HCCS"}

    folder = copy_of("db-level2")
    run = load(folder)
    assert (is_rated(run), is_rated(run, chip="A3"), is_rated(run, chip="Ascend910_9382")) == ({True}, {False}, {False})
    change_database(folder / "rank0_ascend_pt", "UPDATE ENUM_HCCL_LINK_TYPE SET name = 'HCCS_SW' WHERE name = 'HCCS'")
    run = load(folder)
    assert (rows(run, "ranks", "chip", "rank = 0"), is_rated(run)) == ([("Ascend910_93",)], {False})


def test_a_database_with_both_block_columns_gives_the_counts(copy_of, load):
    folder = copy_of("db-level2/rank0_ascend_pt")
    expected = rows(load(folder), "kernels", "start_ns, block_count")
    change_database(
        folder,
        "ALTER TABLE COMPUTE_TASK_INFO ADD blockNum; UPDATE COMPUTE_TASK_INFO SET blockNum = blockDim, blockDim = 999",
    )
    assert rows(load(folder), "kernels", "start_ns, block_count") == expected


@pytest.mark.parametrize("given", ["", DATABASE], ids=["folder", "file"])
def test_rows_that_are_still_in_a_databases_log_count(copy_of, load, given):
    folder = copy_of("db-level2/rank0_ascend_pt")
    with closing(sqlite3.connect(folder / DATABASE)) as writer:
        writer.execute("PRAGMA journal_mode = WAL")
        for host in ("first", "second"):
            writer.executescript(f"UPDATE HOST_INFO SET hostName = '{host}'")
            assert rows(load(folder / given), "ranks", "host") == [(host,)]


def test_an_export_whose_only_collectives_are_kernels_lacks_no_communication_file(copy_of, load):
    def fuse(cells):
        fused = {"HCCL": "MIX_AIV", "COMMUNICATION": "MIX_AIV"}
        return [
            [fused.get(cell, re.sub(r"^hcom_.*", "MoeDistributeDispatchV2", cell)) for cell in row] for row in cells
        ]

    folder = copy_of("text-level2/rank0_ascend_pt")
    for path in folder.rglob("communication*.json"):
        path.unlink()
    rewrite_csv(folder / OUTPUT / "kernel_details.csv", fuse)
    rewrite_json(folder / OUTPUT / "trace_view.json", lambda events: [e for e in events if e.get("cat") == "cpu_op"])
    assert [name for name in problems(load(folder)) if name.startswith("communication")] == []


def test_a_trace_without_the_devices_side_says_so(tmp_path, load):
    call = {"ph": "X", "cat": "cpu_op", "name": "aten::add", "ts": 1, "dur": 1}
    (tmp_path / "trace_view.json").write_text(json.dumps([call]))
    assert "the device's side is missing" in problems(load(tmp_path / "trace_view.json"))["trace_view.json"]
