"""One simulated job, written both raw and as text."""

from collections import Counter

import pytest

from npuscope.v1.diagnosis_pb2 import CauseKind
from npuscope_simulator import Fault, FaultKind, Job, PipelineStyle, simulate, write_raw, write_text
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.raw_captures import decode

# The device counts in steps of 20 ns.
TICK_NS = 20
TWO_HOSTS = {"dp": 4, "tp": 2, "pp": 2, "steps": 2, "micro_batches": 2, "layers": 1}
ONE_HOST = TWO_HOSTS | {"dp": 2, "pp": 1}


def assert_alike(raw_rows, text_rows, tolerance_ns):
    assert len(raw_rows) == len(text_rows) > 0
    for ours, theirs in zip(raw_rows, text_rows, strict=True):
        for name, value in theirs.items():
            if value is not None and name.endswith(("_ns", "_ratio")):
                assert abs(ours[name] - value) <= (tolerance_ns if name.endswith("_ns") else 0.001), (name, theirs)
            else:
                assert ours[name] == value, (name, theirs)


@pytest.fixture(scope="module", params=list(PipelineStyle))
def one_rank(request, tmp_path_factory):
    faults = (Fault(FaultKind.GC, (1,)),)
    others = tuple(rank for rank in range(16) if rank != 1)
    timeline = simulate(Job(**TWO_HOSTS, pipeline_style=request.param, faults=faults, uncaptured=others))
    return [decode(write(timeline, tmp_path_factory.mktemp("job"))[1]) for write in (write_raw, write_text)]


@pytest.mark.parametrize("table", ["kernels", "steps", "stalls", "comm_ops"])
def test_a_table_is_the_same_from_both(one_rank, table):
    raw, text = (decoded.rows(table) for decoded in one_rank)
    if table == "comm_ops":
        # The text export leaves the stream out, and states the times of the main plane.
        parts = ("transit_ns", "wait_ns", "synchronization_ns")
        main = one_rank[0].rows("op_times", *(f"main_{part}" for part in parts))
        raw = [op | dict(zip(parts, times, strict=True), stream=None) for op, times in zip(raw, main, strict=True)]
    assert_alike(raw, text, tolerance_ns=50 * TICK_NS if table in ("steps", "comm_ops") else TICK_NS)


def test_traffic_is_the_same_from_both(one_rank):
    order = ("op_index", "plane", "start_ns")
    raw, text = (sorted(each.rows("transfers"), key=lambda row: [row[key] for key in order]) for each in one_rank)
    # A trace cannot tell a payload of four bytes from a notify.
    raw, text = ([row for row in rows if row["size_bytes"] > 4] for rows in (raw, text))
    assert {row["transport"] for row in raw} == {"LOCAL", "HCCS", "RDMA"}
    assert_alike(raw, text, TICK_NS)
    raw, text = (sorted(each.rows("groups", "group_key", "role", "seen_count")) for each in one_rank)
    assert raw == text


def test_host_calls_are_the_same_from_both(one_rank):
    raw, text = (Counter(decoded.rows("host_spans", "kind", "name", "thread")) for decoded in one_rank)
    assert {kind for kind, _, _ in raw} == {"op", "python", "api", "enqueue", "dequeue", "gc"}
    assert {name for _, name, _ in raw - text} == {"Hccl@master"}
    assert not text - raw


def test_launches_lead_back_through_the_queue_to_the_main_thread(one_rank):
    raw, text = (decoded.rows("launches", "thread") for decoded in one_rank)
    assert raw == text


def test_the_rank_is_known_by_its_host_and_chip(one_rank):
    raw, _ = one_rank
    assert raw.rows("ranks", "rank", "host", "device_id", "chip", "level") == [(1, "node000", 1, "Ascend910B", 1)]


def test_unproven_records_are_noted_and_are_no_damage(one_rank):
    raw, _ = one_rank
    assert raw.damage == []
    assert [kind for kind in ("FRAMEWORK", "HCCL") if any(kind in note for note in raw.notes)] == ["FRAMEWORK", "HCCL"]


@pytest.mark.parametrize(
    "job",
    [
        Job(**TWO_HOSTS, faults=(Fault(FaultKind.SLOW_LINK, (1, 9), 0.3),)),
        Job(**ONE_HOST, faults=(Fault(FaultKind.DATALOADER, (2,)),)),
        Job(**ONE_HOST, level=0, faults=(Fault(FaultKind.SLOW_COMPUTE, (3,)),)),
    ],
    ids=lambda job: job.faults[0].kind,
)
def test_a_faulty_cluster_gets_the_same_diagnosis_from_both(job, load, tmp_path):
    timeline, (fault,) = simulate(job), job.faults
    write_raw(timeline, tmp_path / "raw")
    write_text(timeline, tmp_path / "text")
    (raw,), (text,) = (diagnose(load(tmp_path / name)).causes for name in ("raw", "text"))
    assert (CauseKind.Name(raw.kind), tuple(raw.ranks)) == (f"CAUSE_KIND_{fault.kind.name}", fault.ranks)
    assert (raw.kind, raw.ranks) == (text.kind, text.ranks)
    assert raw.recoverable_ns == pytest.approx(text.recoverable_ns, rel=0.001)


def test_the_command_writes_raw_captures_that_analyze_reads(npuscope, tmp_path):
    shape = ["--dp", 2, "--tp", 1, "--pp", 1, "--micro-batches", 1, "--layers", 1]
    npuscope("simulate", tmp_path / "job", "--raw", "--fault", "dataloader:1", *shape)
    assert not list(tmp_path.rglob("ASCEND_PROFILER_OUTPUT"))
    report = npuscope.json("analyze", tmp_path / "job")
    assert [(cause["kind"], cause["ranks"]) for cause in report["causes"]] == [("CAUSE_KIND_DATALOADER", [1])]
    assert ("slow-dataloader", [1]) in [(finding["rule"], finding["ranks"]) for finding in report["findings"]]
    notes = Counter(problem["message"] for problem in report["problems"])
    assert set(notes.values()) == {2}
    assert all(message.startswith("note: ") for message in notes)
