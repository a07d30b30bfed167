"""Kernels that communicate, and gaps before kernels that were queued already."""

import pytest

from npuscope_advisor.advice import advise
from tests.support.planted import MS, at, plant, span


@pytest.mark.parametrize(
    ("name", "op_type"),
    [
        ("MoeDistributeDispatchV2", "moeDispatch"),
        ("MoeDistributeCombine", "moeCombine"),
        ("DispatchFFNCombine", "fusedMoe"),
        ("MatmulAllReduce", "matmulAllReduce"),
        ("AllGatherMatmul", "allGatherMatmul"),
        ("MatmulReduceScatter", "matmulReduceScatter"),
        ("void deep_ep::intranode::dispatch<8, 768>(int4*)", "moeDispatch"),
        ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 8>(vllm::RankData*)", "customAllReduce"),
        ("void deep_ep::layout::get_dispatch_layout<256, 32, 8>(long const*)", None),
        ("GroupedMatmul", None),
    ],
)
def test_a_kernel_that_waits_for_other_ranks_is_communication_whatever_the_export_says(shared_store, name, op_type):
    exported = {"computing_ns": 10 * MS, "communication_ns": 0, "exposed_communication_ns": 0, "free_ns": 0}
    run = plant(shared_store, {0: {"kernels": [span(0, 2, name="Add"), span(2, 10, name=name)], "steps": [exported]}})
    assert run.rows("SELECT op_type FROM comm_ops") == ([(op_type,)] if op_type else [])
    expected = (2 * MS, 8 * MS) if op_type else (10 * MS, 0)
    assert run.rows("SELECT computing_ns, exposed_communication_ns FROM steps") == [expected]


def test_deep_ep_is_the_communication_of_a_real_moe_step(load, data):
    (step,) = load(data / "kineto-moe").rows("FROM steps")
    assert (step.communication_ns, step.exposed_communication_ns) == pytest.approx((113.0 * MS, 4.2 * MS), rel=0.01)


@pytest.mark.parametrize(("launched", "is_host_bound"), [("at once", False), ("late", True), ("dequeued late", True)])
def test_the_host_is_blamed_only_for_kernels_that_it_had_not_handed_over(shared_store, launched, is_host_bound):
    starts_ms = [1 + n for n in range(20)]
    launches_ms = [start - 0.1 if launched == "late" else n / 100 for n, start in enumerate(starts_ms)]
    capture = {
        "kernels": [span(start, start + 0.5, name="Add") for start in starts_ms],
        "launches": [{"device_start_ns": at(a), "host_ns": at(b)} for a, b in zip(starts_ms, launches_ms, strict=True)],
    }
    if launched == "dequeued late":
        capture["host_spans"] = [span(each + 0.001, each + 0.002, kind="enqueue", name="Add") for each in launches_ms]
        capture["host_spans"] += [span(start - 0.9, start, kind="dequeue", name="Add") for start in starts_ms]
    rules = [finding.rule for finding in advise(plant(shared_store, {0: capture})).findings]
    assert ("host-bound" in rules) == is_host_bound
