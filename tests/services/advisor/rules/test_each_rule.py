"""Each rule on a planted problem, with a gain from arithmetic, and on a near miss."""

from dataclasses import dataclass, field

import pytest

from npuscope_advisor.framework.catalog import catalog
from tests.support.advice import api, call, findings, gain_ms, kernel, settings, several_steps, step
from tests.support.planted import MS, at, group, span

MIB, GIB = 2**20, 2**30
FETCH = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


@dataclass
class Case:
    rule: str
    # From the value that is varied to a capture, or a list of them.
    build: object
    fires: object
    misses: object
    gain_ms: float
    figures: dict = field(default_factory=dict)


def stalled(name, kind="op", **tables):
    """A call of the given length, during which the device idles."""
    return lambda ms: step(call(10, 10 + ms, name, kind), idle=[(10, 10 + ms)], **tables)


def with_kernel(op_type, **columns):
    """A step whose first 40 ms are this kernel."""
    return step(kernels=[kernel(0, 40, op_type, **columns), kernel(40, 100, "Relu", vector_vec_ratio=0.9)])


def gaps(count, ms=1):
    return [(2 * index + 1, 2 * index + 1 + ms) for index in range(count)]


def rms_norm(mean_shape):
    shapes = {"pow": "8,64", "mean": mean_shape, "add": "8,1", "rsqrt": "8,1", "mul": "8,64;8,1"}
    calls = [call(10 + n, 11 + n, f"aten::{op}", input_shapes=shapes[op]) for n, op in enumerate(shapes)]
    return step(*calls, idle=[(10, 15)])


def chains(count):
    kernels = [kernel(0, 1, "MatMul", core="AI_CORE"), kernel(99, 100, "MatMul", core="AI_CORE")]
    for start in range(2, 2 + 5 * count, 5):
        kernels += [kernel(start + n, start + n + 0.25, op) for n, op in enumerate(("Cos", "Mul", "Cast"))]
        kernels.append(kernel(start + 3, start + 5, "MatMul", core="AI_CORE"))
    return step(kernels=kernels)


def changing_shapes(shapes):
    capture = several_steps([50, 50], shapes)
    for row in capture["kernels"]:
        row["start_ns"] += 4 * MS
        row["duration_ns"] -= 4 * MS
    capture["host_spans"] += [api(start, start + 2, "aclnnAddGetWorkspaceSize") for start in (1, 51)]
    return capture


def transfers(*ops, length=100):
    """Ops of (start, end, packet bytes, milliseconds that the packet takes, transport) after 50 ms of compute."""
    names = [f"hcom_allReduce__1_{index}_1" for index in range(len(ops))]
    sizes = [
        {"op_name": name, "op_start_ns": at(start), "transport": transport, "packet_bytes": size}
        | {"packet_count": 1, "duration_ns": round(ms * MS)}
        for name, (start, _, size, ms, transport) in zip(names, ops, strict=True)
    ]
    return step(
        kernels=[kernel(0, 50), kernel(length - 0.001, length)],
        length=length,
        comm_ops=[span(op[0], op[1], name=name) for name, op in zip(names, ops, strict=True)],
        comm_sizes=sizes,
    )


def tensor_parallel(ms):
    capture = transfers((50, 90, GIB, ms, "HCCS"))
    capture["comm_ops"][0]["group_key"] = "1"
    return capture | {"groups": [group("1", [0, 1], 0, "tp")]}


def last_stage(micro_batches):
    """The second of two stages. Each works 10 ms on a micro-batch, so this one waits 10 ms for the first."""
    starts = [10 + 10 * index for index in range(micro_batches)]
    ops = [span(start - 10 * (start == 10), start, op_type="receive") for start in starts]
    ops += [span(start + 10, start + 10, op_type="send") for start in starts]
    shared = {"step": 1, "group_key": "1", "is_p2p": True}
    ops = [op | shared | {"name": f"hcom_{op['op_type']}__1_{n}_1"} for n, op in enumerate(ops)]
    kernels = [kernel(start, start + 10) for start in starts]
    return step(kernels=kernels, length=starts[-1] + 10, comm_ops=ops, groups=[group("1", [1, 0], 0, "pp")])


def step_trace(*ops, backward_end=100):
    """One iteration of 100 ms in graph mode, with ops of (start, end, type)."""
    marks = {"start_ns": at(0), "fp_start_ns": at(0), "bp_end_ns": at(backward_end), "end_ns": at(100)}
    return {
        "iterations": [{"model_id": 0, "iteration": 1, **marks}],
        "comm_ops": [span(start, end, step=1, name=f"{kind}-op1", op_type=kind) for start, end, kind in ops],
        "steps": [{"step": 1, "start_ns": at(0), "end_ns": at(100)}],
    }


def memory(time_ms, allocated, reserved):
    return {"time_ns": at(time_ms), "component": "PTA", "allocated_bytes": allocated, "reserved_bytes": reserved}


SYNC = "aclrtSynchronizeStream"
CASES = [
    Case("slow-dataloader", lambda ms: step(call(10, 10 + ms, FETCH), idle=[(10, 14)]), 10, 9.9, 4, {"worst_ns": 10e6}),
    Case("gc-pauses", stalled("GC", "gc"), 8, 0.9, 8, {"worst_ns": 8e6}),
    Case("host-stall", stalled("torch.save"), 30, 4.9, 30, {"worst_ns": 30e6}),
    Case("late-first-kernel", lambda ms: step(idle=[(0, ms)]), 20, 4, 20),
    # Idle during the call, and as long again after it.
    Case("blocking-calls", lambda ms: step(api(10, 10 + ms, SYNC), idle=[(10, 20)]), 2, 0.4, 4),
    Case("host-bound", lambda count: step(idle=gaps(count)), 11, 9, 11, {"gap_count": 11}),
    Case("op-compilation", stalled("AscendCL@opCompile", "api"), 3, 0.9, 3),
    Case("op-compilation", stalled("AscendCL@aclopCompileAndExecute", "api"), 10, 0.9, 5),
    Case(
        "sync-every-launch",
        lambda count: step(*(api(2 * n + 0.5, 2 * n + 1, SYNC) for n in range(count)), idle=gaps(29)),
        *(16, 15, 29, {"sync_count": 16, "kernel_count": 30}),
    ),
    Case("optimizer-overhead", stalled("Optimizer.step#SGD.step"), 12, 4.9, 6, {"host_ns": 12e6}),
    Case(
        "profiler-overhead",
        lambda value: step(idle=gaps(11), settings=settings("profiler", with_stack=value)),
        *("true", "false", 0, {"idle_ns": 11e6}),
    ),
    Case("unfused-ops", rms_norm, "8,64", "9,64", 5 * 0.8 * 0.6, {"call_count": 1}),
    Case("fusible-kernels", chains, 6, 5, 6 * 1.5 / 2, {"call_count": 6}),
    Case(
        "sync-batchnorm",
        lambda count: step(*(call(*gap, "SyncBatchNorm") for gap in gaps(count)), idle=gaps(count)),
        *(20, 19, 20),
    ),
    Case(
        "hot-kernels",
        lambda shape: step(kernels=[kernel(0, 8, "Exp", input_shapes=shape), kernel(8, 100, core="AI_CORE")]),
        *("8,1,50000", "1,50000,50000", 4, {"dimension": 50_000}),
    ),
    Case("conversion-overhead", lambda ms: step(kernels=[kernel(0, ms, "Cast"), kernel(ms, 100)]), 6, 4.9, 3),
    Case(
        "aicpu-kernels",
        lambda ms: step(kernels=[kernel(0, ms, "Index", core="AI_CPU"), kernel(ms, 100)]),
        *(10, 0.019, 8),
    ),
    Case("dynamic-shapes", changing_shapes, ["8,100", "8,101"], ["8,100", "8,100"], 2, {"changing_ratio": 1}),
    Case(
        "block-count",
        lambda blocks: with_kernel("Conv2D", core="AI_CORE", block_count=blocks) | {"ranks": [{"cube_core_count": 20}]},
        *(30, 40, 40 * 0.25 / 2),
    ),
    Case("fp32-cube", lambda dtype: with_kernel("MatMul", core="AI_CORE", input_dtypes=dtype), "FLOAT", "FLOAT16", 20),
    Case(
        "clock-drop",
        lambda idle: step(
            idle=idle,
            frequencies=[{"start_ns": at(ms), "clock_mhz": mhz} for ms, mhz in ((0, 1800), (20, 900), (60, 1800))],
        ),
        *([], [(20, 60)], 20, {"lowest_mhz": 900, "rated_mhz": 1800}),
    ),
    Case(
        "matmul-efficiency",
        lambda shape: with_kernel(
            "MatMulV2", core="AI_CORE", input_shapes=shape, cube_mac_ratio=0.4, cube_mte2_ratio=0.96
        ),
        *("2,8,300;300,256", "2,8,256;256,256", 10),
    ),
    Case(
        "matmul-efficiency",
        lambda mac: with_kernel("MatMulV2", core="AI_CORE", cube_mac_ratio=mac, cube_mte2_ratio=0.1),
        *(0.6, 0.81, 5),
    ),
    Case(
        "attention-efficiency",
        lambda busy: with_kernel("FlashAttentionScore", core="MIX_AIC", vector_vec_ratio=busy),
        *(0.6, 0.76, 4),
    ),
    Case("vector-efficiency", lambda busy: with_kernel("Slice", vector_mte2_ratio=busy), 0.35, 0.71, 10),
    Case("idle-pipes", lambda busy: with_kernel("Conv2D", core="AI_CORE", cube_mac_ratio=busy), 0.2, 0.81, 15),
    # The near miss lasts as long, but waits for most of it.
    Case("no-overlap", lambda ms: transfers((50, 90, GIB, ms, "HCCS")), 30, 9, 15, {"transfer_ns": 30e6}),
    Case("small-messages", lambda size: transfers((50, 60, size, 10, "HCCS")), 9_000_000, 16 * MIB, 9.5),
    Case(
        "link-contention",
        lambda end: transfers((30, end, 400 * MIB, end - 30, "HCCS"), (70, 80, 200 * MIB, 10, "HCCS")),
        # 10 ms too long, a third of which is exposed.
        *(60, 54, 10 / 3),
    ),
    Case(
        "unaligned-transfers",
        lambda ms: transfers((50, 70, 200 * MIB + 4, ms, "HCCS"), (70, 80, 200 * MIB, 10, "HCCS")),
        *(20, 10.5, 10),
    ),
    Case(
        "rdma-retransmission",
        lambda size: transfers((50, 4350, size, 4300, "RDMA"), length=5000),
        *(200_000_000, 80_000_000_000, 4290),
    ),
    Case("tensor-parallel-traffic", tensor_parallel, 30, 24, 15, {"transfer_ns": 30e6}),
    Case("pipeline-bubble", last_stage, 4, 9, 10, {"bubble_ratio": 0.2, "more_count": 8, "more_gain_ns": 5e6}),
    Case(
        "uneven-stages",
        lambda ms: [step_trace((90, 100, "send")), step_trace((0, 100 - ms, "receive"))],
        *(30, 61, 30, {"longest_ns": 90e6, "shortest_ns": 30e6}),
    ),
    Case("gradient-tail", lambda ms: step_trace((60, 60 + ms, "allReduce"), backward_end=60), 30, 9, 15),
    Case("allocator-calls", stalled("AscendCL@aclrtMalloc", "api"), 7, 0.9, 7),
    Case(
        "memory-fragmentation",
        lambda gib: step(memory=[memory(5, 10 * GIB, gib * GIB)]),
        *(13, 12, 0, {"reserved_bytes": 13 * GIB}),
    ),
    Case(
        "memory-growth",
        lambda sizes: several_steps(
            [10] * 3, memory=[memory(5 + 10 * n, s * GIB, 9 * GIB) for n, s in enumerate(sizes)]
        ),
        *([1, 2, 3], [1, 2, 2], 0, {"growth_bytes": GIB}),
    ),
    Case("memory-headroom", lambda gib: step(memory=[memory(5, GIB, gib * GIB)]), 60, 58, 0, {"held_bytes": 60 * GIB}),
    Case("dominant-cost", lambda ms: step(idle=[(10, 10 + ms)]), 80, 74, 0, {"computing_ns": 20e6, "idle_ns": 80e6}),
    Case("communication-wait", lambda ms: transfers((50, 90, GIB, ms, "HCCS")), 4, 21, 0, {"waiting_ns": 36e6}),
    Case("step-jitter", lambda ms: several_steps([100, 100, ms, 100, 100]), 150, 119, 10, {"median_ns": 100e6}),
    Case(
        "environment", lambda level: step(settings=settings(ASCEND_GLOBAL_LOG_LEVEL=level, HCCL_ALGO="")), "1", "3", 0
    ),
    Case(
        "settings-differ",
        lambda value: [step(settings=settings(HCCL_ALGO=algorithm)) for algorithm in (value, "", "")],
        *("ring", "", 0),
    ),
]


def _findings(store, case, value):
    built = case.build(value)
    return findings(store, case.rule, *(built if isinstance(built, list) else [built]))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_a_rule_fires_with_the_right_figures(shared_store, case):
    (finding,) = _findings(shared_store, case, case.fires)
    assert list(finding.ranks) == [0]
    assert gain_ms(finding) == pytest.approx(case.gain_ms, abs=0.002)
    assert {name: finding.figures[name] for name in case.figures} == pytest.approx(case.figures)
    assert finding.suggestions


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.rule)
def test_a_rule_is_silent_on_a_near_miss(shared_store, case):
    assert _findings(shared_store, case, case.misses) == []


def test_a_negative_block_count_says_nothing_of_the_cores(shared_store):
    (case,) = (case for case in CASES if case.rule == "block-count")
    assert _findings(shared_store, case, -1) == []


def test_every_rule_has_a_case():
    assert {case.rule for case in CASES} == {entry.name for entry in catalog().entries}
