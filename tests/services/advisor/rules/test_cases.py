"""The cases that rules tell apart, beyond one firing and one silent one."""

import pytest

from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.advice import advise
from tests.support.advice import api, call, findings, gain_ms, kernel, settings, step
from tests.support.planted import MS, at, span


@pytest.mark.parametrize(
    ("ops", "pattern"),
    [
        ("matmul div masked_fill_ softmax to dropout matmul", "attention"),
        ("slice slice neg cat mul add", "rotary"),
        ("chunk silu mul", "swiglu"),
        ("chunk gelu mul", "geglu"),
        ("add layer_norm", "add_layer_norm"),
        ("argsort argsort index_select", "moe_permute"),
        ("transpose contiguous view", "transpose_reshape"),
        ("matmul add_", "matmul_add"),
        ("matmul add", None),
        ("chunk silu relu mul", None),
    ],
)
def test_op_sequences_are_recognised(shared_store, ops, pattern):
    calls = [call(10 + n, 11 + n, f"aten::{op}") for n, op in enumerate(ops.split())]
    found = findings(shared_store, "unfused-ops", step(*calls, idle=[(10, 14)]))
    assert [finding.evidence[0].name for finding in found] == ([pattern] if pattern else [])


@pytest.mark.parametrize(
    "second",
    [
        call(11, 12, "aten::layer_norm", thread=2),
        call(10.2, 10.8, "aten::layer_norm"),
        call(40, 41, "aten::layer_norm"),
    ],
)
def test_ops_on_another_thread_nested_or_far_apart_are_no_sequence(shared_store, second):
    assert findings(shared_store, "unfused-ops", step(call(10, 11, "aten::add"), second, idle=[(10, 14)])) == []


def test_a_sequence_is_charged_the_kernels_that_it_launched(shared_store):
    capture = step(
        call(1, 2, "aten::add"),
        call(2, 3, "aten::layer_norm"),
        kernels=[kernel(0, 10), kernel(10, 20), kernel(20, 50), kernel(50, 100)],
        launches=[
            {"host_ns": at(host), "device_start_ns": at(device), "thread": 1}
            for host, device in ((1.5, 10), (2.5, 20), (4, 50))
        ],
    )
    (finding,) = findings(shared_store, "unfused-ops", capture)
    assert (finding.figures["total_ns"], gain_ms(finding)) == (40 * MS, 40 / 2 * 0.6)


@pytest.mark.parametrize("runtime_calls", [[api(11, 89, "aclrtSynchronizeStream")], []], ids=["Level1", "Level0"])
def test_a_read_that_covers_a_collective_is_a_symptom(shared_store, runtime_calls):
    read = call(11, 89, "aten::item", stack="/job/train.py(42): main")
    capture = step(read, *runtime_calls, idle=[(10, 90)], comm_ops=[span(10, 90, name="hcom_allReduce__1_0_1")])
    (finding,) = findings(shared_store, "blocking-calls", capture)
    assert (finding.symptom, finding.recoverable_ns, finding.figures["blocked_ns"]) == (True, 0, 78 * MS)
    assert finding.evidence[0].location == "/job/train.py:42 in main"


def test_a_stall_is_named_for_the_innermost_call_that_covers_it(shared_store):
    capture = step(call(9, 45, "checkpoint"), call(12, 38, "torch.save"), call(13, 15, "open"), idle=[(10, 40)])
    (finding,) = findings(shared_store, "host-stall", capture)
    assert [evidence.name for evidence in finding.evidence] == ["torch.save"]


@pytest.mark.parametrize(
    ("hidden", "length", "variant"), [(512, 4096, "default"), (320, 4096, "misaligned"), (512, 77, "misaligned")]
)
def test_attention_checks_head_size_and_sequence_length(shared_store, hidden, length, variant):
    shapes = {"input_shapes": f"{length},2,{hidden}", "output_shapes": f"2,4,{length},8"}
    attention = kernel(0, 100, "FlashAttentionScore", core="MIX_AIC", vector_vec_ratio=0.5, **shapes)
    assert [
        finding.variant for finding in findings(shared_store, "attention-efficiency", step(kernels=[attention]))
    ] == [variant]


def test_cache_settings_are_suggested_only_where_they_are_unset(shared_store):
    capture = step(
        idle=[(n, n + 4) for n in (10, 20, 30)], settings=settings(ACLNN_CACHE_LIMIT="", HOST_CACHE_CAPACITY="20")
    )
    advice = " ".join(findings(shared_store, "host-bound", capture)[0].suggestions)
    assert "ACLNN_CACHE_LIMIT" in advice
    assert "HOST_CACHE_CAPACITY" not in advice


def test_a_threshold_moves_the_trigger(shared_store):
    capture = step(idle=[(10, 14)])
    assert findings(shared_store, "host-bound", capture) == []
    assert gain_ms(findings(shared_store, "host-bound", capture, thresholds={"step_ratio": 0.03})[0]) == 4


def test_an_optimizer_inside_another_counts_once(shared_store):
    calls = call(10, 24, "Optimizer.step#ZeroRedundancyOptimizer.step"), call(11, 23, "Optimizer.step#Adam.step")
    beside = call(30, 33, "Optimizer.step#SGD.step")
    (finding,) = findings(shared_store, "optimizer-overhead", step(*calls, beside, idle=[(11, 23)]))
    assert (finding.figures["host_ns"], finding.figures["idle_ns"]) == (17 * MS, 12 * MS)


def test_vector_kernels_that_an_old_export_calls_ai_core_are_no_cube_work(data, load):
    # Its only kernel with matrix work is attention in 16 bits, on all 24 cube cores.
    response = advise(load(data / "rdma-2023"), AdviseRequest(select=["fp32-cube", "block-count"]))
    assert [*response.findings, *response.minor_findings] == []


def test_compiling_inside_a_launch_is_reported_as_compiling(shared_store):
    calls = api(10, 32, "aclopCompileAndExecute"), api(11, 31, "opCompile")
    (finding,) = findings(shared_store, "op-compilation", step(*calls, idle=[(10, 32)]))
    assert (finding.variant, gain_ms(finding)) == ("compiling", 20)
