import csv
import json
from collections import Counter
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from npuscope_simulator import Fault, FaultKind, Job, PipelineStyle, simulate, write_text
from npuscope_simulator.text.naming import group_hash

REAL = Path(__file__).parents[3] / "shared" / "data"
OUTPUT = "ASCEND_PROFILER_OUTPUT"
JOB = Job(dp=4, tp=2, pp=2, steps=2, micro_batches=2, layers=1, faults=(Fault(FaultKind.GC, (1,)),), uncaptured=(6,))
TINY = Job(dp=2, tp=1, pp=2, steps=2, micro_batches=1, layers=1)
needs_real_profiles = pytest.mark.skipif(not REAL.is_dir(), reason="../shared/data is absent")


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    return write_text(simulate(JOB), tmp_path_factory.mktemp("job"))


def read_json(capture, name):
    return json.loads((capture / OUTPUT / name).read_text())


def read_csv(capture, name):
    with (capture / OUTPUT / name).open(newline="") as file:
        return list(csv.DictReader(file, restkey="surplus"))


def read_trace(capture):
    events = read_json(capture, "trace_view.json")
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    return [(names.get(event["pid"]), event) for event in events]


def event_forms(capture):
    return {
        (process, event["ph"], event.get("cat"), *sorted(event), *sorted(event.get("args", {})), type(event.get("ts")))
        for process, event in read_trace(capture)
    }


def key_paths(record):
    if not isinstance(record, dict):
        return {()}
    return {(key, *path) for key, value in record.items() if key != "Size Distribution" for path in key_paths(value)}


def test_group_hashes_match_real_ones():
    assert group_hash("group_name_0") == "5862276093215481612"
    assert group_hash("group_name_19") == "3985310405473756128"


@needs_real_profiles
@pytest.mark.parametrize(("level", "sample"), [(0, "text-level0"), (1, "text-level2")])
def test_every_column_and_event_has_a_form_found_in_a_real_export(tmp_path, level, sample):
    ours, real = write_text(simulate(replace(TINY, level=level)), tmp_path)[0], REAL / sample / "rank0_ascend_pt"
    assert event_forms(ours) <= event_forms(real)
    for path in (ours / OUTPUT).iterdir():
        assert (real / OUTPUT / path.name).exists()
        if path.suffix == ".csv":
            assert {tuple(row) for row in read_csv(ours, path.name)} == {tuple(read_csv(real, path.name)[0])}


@needs_real_profiles
@pytest.mark.parametrize("name", ["communication.json", "communication_matrix.json"])
def test_communication_records_have_the_keys_of_real_ones(captures, name):
    def forms(capture):
        sections = next(iter(read_json(capture, name).values()))
        records = [record for section in sections.values() for record in section.values()]
        if "matrix" in name:
            records = [link for record in records for link in record.values()]
        return {frozenset(key_paths(record)) for record in records}

    assert forms(captures[0]) == forms(REAL / "pipeline-4rank" / "rank_0_ascend_pt")


def test_each_captured_rank_has_a_folder_named_for_its_host(captures):
    assert sorted(captures) == [rank for rank in range(16) if rank != 6]
    assert captures[9].match("node001_*_2026*_ascend_pt")
    assert json.loads((captures[9] / "profiler_info_9.json").read_text())["rank_id"] == 9


def test_step_table_kernel_table_and_trace_agree(captures):
    steps, kernels = read_csv(captures[1], "step_trace_time.csv"), read_csv(captures[1], "kernel_details.csv")
    assert all(row["Start Time(us)"].endswith("\t") and None not in row.values() for row in kernels)
    for step in steps:
        rows = [row for row in kernels if row["Step Id"] == step["Step"]]
        computing = sum(Decimal(row["Duration(us)"]) for row in rows if row["Accelerator Core"] != "HCCL")
        end = max(Decimal(row["Start Time(us)"]) + Decimal(row["Duration(us)"]) for row in rows)
        assert Decimal(step["Computing"]) == computing
        assert Decimal(step["Stage"]) == end - Decimal(rows[0]["Start Time(us)"])
    lanes = Counter()
    for process, event in read_trace(captures[1]):
        if process == "Overlap Analysis" and event["ph"] == "X":
            lanes[event["name"]] += event["dur"]
    for name in ("Computing", "Communication", "Communication(Not Overlapped)"):
        assert lanes[name] == pytest.approx(sum(float(step[name]) for step in steps))
    assert float(steps[0]["Overlapped"]) > 0


def test_matrix_ranks_are_local_to_the_group(captures):
    groups = json.loads((captures[13] / "profiler_metadata.json").read_text())["parallel_group_info"]
    hashes = {group["group_name"]: group_hash(group_id) for group_id, group in groups.items()}
    matrix = read_json(captures[13], "communication_matrix.json")["step10"]
    assert set(matrix["collective"][f"allreduce-total@{hashes['dp']}"]) == {"2-0", "2-1", "2-2", "2-3"}
    assert matrix["p2p"][f"batchsendrecv-total@{hashes['pp']}"]["1-0"]["Transport Type"] == "RDMA"


@pytest.mark.parametrize(("dp", "logged_by", "transport"), [(1, "receive", "HCCS"), (8, "send", "RDMA")])
def test_hccs_is_logged_by_the_receiver_and_rdma_by_the_sender(tmp_path, dp, logged_by, transport):
    job = replace(TINY, dp=dp, pipeline_style=PipelineStyle.SEND_RECEIVE, uncaptured=tuple(range(1, 2 * dp)))
    ops = read_json(write_text(simulate(job), tmp_path)[0], "communication.json")["step10"]["p2p"]
    del ops["Total Op Info"]
    sizes = {
        name.split("_")[1]: op["Communication Bandwidth Info"][transport]["Transit Size(MB)"]
        for name, op in ops.items()
    }
    assert sizes == {"send": 0, "receive": 0, logged_by: 8192 * 8192 * 2 / 1e6}


def test_garbage_collection_has_its_own_process_on_the_faulty_rank_only(captures):
    def collections(rank):
        return [(process, event["name"]) for process, event in read_trace(captures[rank]) if event.get("cat") == "GC"]

    assert collections(1) == [("Python GC", "GC")] * 2
    assert collections(0) == []


def test_operators_nest_inside_steps_that_do_not_touch(captures):
    operators = [event for _, event in read_trace(captures[0]) if event.get("cat") == "cpu_op"]
    spans = [(Decimal(event["ts"]), Decimal(event["ts"]) + Decimal(str(event["dur"]))) for event in operators]
    assert [event["name"] for event in operators[:2]] == ["ProfilerStep#10", "ProfilerStep#11"]
    assert spans[0][1] < spans[1][0]
    assert all(any(first < start and end < last for first, last in spans[:2]) for start, end in spans[2:])


def test_without_markers_no_file_names_a_step(tmp_path):
    capture = write_text(simulate(replace(TINY, step_markers=False)), tmp_path)[0]
    assert [row["Step"] for row in read_csv(capture, "step_trace_time.csv")] == [""]
    assert "Step Id" not in read_csv(capture, "kernel_details.csv")[0]
    assert list(read_json(capture, "communication.json")) == ["step"]
    assert "ProfilerStep" not in (capture / OUTPUT / "trace_view.json").read_text()


def test_a_single_device_has_no_communication(tmp_path):
    capture = write_text(simulate(replace(TINY, dp=1, pp=1)), tmp_path)[0]
    assert [float(row["Communication"]) for row in read_csv(capture, "step_trace_time.csv")] == [0, 0]


def test_a_seed_fixes_every_byte(tmp_path):
    def trace(name, seed):
        capture = write_text(simulate(replace(TINY, seed=seed)), tmp_path / name)[0]
        return (capture / OUTPUT / "trace_view.json").read_bytes()

    assert trace("first", 1) == trace("again", 1) != trace("other", 2)
