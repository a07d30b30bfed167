import pytest

from npuscope.v1 import hotspots_pb2 as api
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_raw
from tests.support.planted import MS, at, span
from tests.support.tuner import skipped


def explained_ns(answer):
    return sum(share.duration_ns for share in answer.shares)


def test_each_idle_moment_gets_one_reason(ask, plant):
    starts = {"a": 0, "b": 21, "c": 32, "d": 40, "e": 45}
    tables = {
        "kernels": [span(start, start + 1, name=name) for name, start in starts.items()],
        "host_spans": [
            span(2, 18, kind="op", name="enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"),
            span(5, 8, kind="gc", name="GC"),
            span(23, 32, kind="api", name="AscendCL@aclopCompile"),
        ],
        "device_tasks": [span(34, 39, name="MEMCPY_ASYNC", task_type="PCIE_DMA_SQE")],
        "launches": [{"device_start_ns": at(start), "host_ns": at(host)} for start, host in ((21, 20), (32, 15))],
    }
    answer = ask(plant({0: tables}), "ExplainIdle", top_count=3)
    assert {api.IdleReason.Name(each.reason): each.duration_ns / MS for each in answer.shares} == {
        "IDLE_REASON_DATALOADER": 13,
        "IDLE_REASON_GC": 3,
        "IDLE_REASON_FRAMEWORK": 3,
        "IDLE_REASON_LAUNCH": 11,
        "IDLE_REASON_COPY": 5,
        "IDLE_REASON_UNSPECIFIED": 6,
    }
    assert [(gap.next_name, gap.reason) for gap in answer.gaps] == [
        ("b", api.IDLE_REASON_DATALOADER),
        ("c", api.IDLE_REASON_LAUNCH),
        ("d", api.IDLE_REASON_COPY),
    ]
    assert answer.gaps[1].host_call == "AscendCL@aclopCompile"
    assert (answer.ranks[0].dataloader_ns, answer.ranks[0].gc_ns) == (16 * MS, 3 * MS)


def test_a_capture_that_records_no_collection_does_not_claim_none(ask, level2):
    idle = ask(level2, "ExplainIdle").ranks[0]
    assert (idle.HasField("dataloader_ns"), idle.HasField("gc_ns")) == (True, False)


def test_real_idle_time_is_the_vendors_free_and_preparing_time(ask, level2):
    answer = ask(level2, "ExplainIdle", rank=0)
    assert explained_ns(answer) == pytest.approx(25_032_619 + 17_483_750, abs=2_000)


def test_without_the_host_the_reason_is_unknown(ask, pipeline):
    answer = ask(pipeline, "ExplainIdle")
    assert [share.reason for share in answer.shares] == [api.IDLE_REASON_UNSPECIFIED]
    # The vendor's Free and Preparing.
    assert explained_ns(answer) == answer.ranks[0].idle_ns == 158_558_000 + 206_250
    assert not any(rank.HasField("gc_ns") for rank in answer.ranks)
    assert skipped(answer) == {"idle-reasons": []}


@pytest.mark.parametrize("kind", [FaultKind.HOST, FaultKind.DATALOADER])
def test_the_rank_that_stalls_before_its_first_kernel_is_the_one_explained(ask, simulated, kind):
    answer = ask(simulated(Fault(kind, (5,))), "ExplainIdle")
    assert answer.rank == 5
    assert answer.ranks[5].idle_ns == pytest.approx(explained_ns(answer), abs=10_000)


@pytest.mark.parametrize(("step", "lead_in_ms", "free_ms"), [(None, 5 + 2, 10 + 1), (2, 2, 1)])
def test_a_host_that_runs_ahead_does_not_make_the_step_before_count_as_idle(ask, plant, step, lead_in_ms, free_ms):
    kernels = [(5, 20, 1), (30, 50, 1), (52, 60, 2), (61, 70, 2)]
    tables = {
        "kernels": [span(start, end, name="k", step=number) for start, end, number in kernels],
        "host_spans": [span(0, 10, kind="op", name="ProfilerStep#1"), span(10, 20, kind="op", name="ProfilerStep#2")],
    }
    answer = ask(plant({0: tables}), "ExplainIdle", step=step)
    (idle,) = answer.ranks
    assert explained_ns(answer) == idle.idle_ns == (lead_in_ms + free_ms) * MS
    assert (idle.lead_in_ns, idle.free_ns) == (lead_in_ms * MS, free_ms * MS)


@pytest.mark.parametrize(("lost", "is_known"), [((), True), (("op_mark",), False), (("*",), False)])
def test_canns_launch_does_not_pass_for_the_frameworks(ask, load, tmp_path, lost, is_known):
    job = Job(dp=2, tp=1, pp=1, steps=2, micro_batches=1, layers=1, faults=(Fault(FaultKind.HOST, (0,)),))
    write_raw(simulate(job), tmp_path)
    for path in [path for name in lost for path in tmp_path.glob(f"*/FRAMEWORK/torch.{name}")]:
        path.unlink()
    answer = ask(load(tmp_path), "ExplainIdle", rank=0)
    assert answer.shares[0].reason == (api.IDLE_REASON_FRAMEWORK if is_known else api.IDLE_REASON_UNSPECIFIED)
    assert skipped(answer) == ({} if is_known else {"idle-reasons": []})


@pytest.mark.parametrize("name", ["text-level0", "db-level0", "db-level2", "kineto-dataloader"])
def test_each_format_with_the_frameworks_side_tells_its_share(ask, load, data, name):
    answer = ask(load(data / name), "ExplainIdle")
    assert {api.IDLE_REASON_FRAMEWORK, api.IDLE_REASON_LAUNCH} <= {share.reason for share in answer.shares}
    assert not answer.skipped
