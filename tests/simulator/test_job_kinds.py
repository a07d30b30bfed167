"""FSDP, experts and serving, and the flaws of real clusters."""

import csv
import json
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from npuscope.errors import InvalidInputError
from npuscope_simulator import Fault, FaultKind, Framework, Job, JobKind, realistic_job, simulate, write_raw, write_text
from npuscope_simulator.model.network import Role
from npuscope_simulator.model.program import Action, OpType
from npuscope_simulator.records import Transport

PLAIN = Job(dp=8, tp=1, pp=1, steps=2, micro_batches=1, layers=2, host_clock_offset_ns=0, device_clock_offset_ns=0)
EXACT = replace(PLAIN, noise=0, link_noise=0)
FSDP = replace(EXACT, framework=Framework.FSDP, layers=3)
MOE = replace(EXACT, ep=4)
SERVING = replace(EXACT, framework=Framework.VLLM, dp=1, tp=8, hidden_size=4096, sequence_length=1024)


def with_fault(job, *arguments, **options):
    return simulate(replace(job, faults=(Fault(*arguments, **options),)))


def runs_of(seen, kernel_type):
    return [run for run in seen.kernels if run.kernel.type == kernel_type]


def total_ns(runs):
    return sum(run.span.duration_ns for run in runs)


@pytest.mark.parametrize("kind", JobKind)
@pytest.mark.parametrize("seed", range(3))
def test_no_rank_leaves_a_collective_before_the_last_arrives_and_tasks_stay_inside_it(kind, seed):
    job = replace(realistic_job(kind, seed), clock_drift_ppm=0, late_starts=(), late_stops=())
    timeline, spans = simulate(job), defaultdict(list)
    for rank, offset in enumerate(timeline.clock_offsets_ns):
        seen = timeline.rank(rank)
        assert all(before.span.end_ns < after.span.start_ns for before, after in pairwise(seen.kernels))
        assert all(run.launch.end_ns < run.span.start_ns for run in seen.kernels + seen.ops)
        for op in seen.ops:
            assert all(op.span.start_ns <= task.start_ns <= task.end_ns <= op.span.end_ns for task in op.tasks)
            if op.group.role is not Role.PP:
                spans[op.group, op.index].append((op.span.start_ns - offset, op.span.end_ns - offset))
    for (group, _), members in spans.items():
        starts, ends = zip(*members, strict=True)
        assert len(members) == len(group.ranks)
        assert max(starts) < min(ends)


def test_fsdp_gathers_the_next_layer_during_this_one_and_waits_for_its_own():
    seen = simulate(replace(FSDP, steps=1)).rank(0)
    gathers = [op.span for op in seen.ops if op.type is OpType.ALL_GATHER]
    layer_starts = [run.span.start_ns for run in runs_of(seen, "RmsNorm")[::2]]
    assert len(gathers) == 2 * 3
    assert all(gather.end_ns < start for gather, start in zip(gathers, layer_starts, strict=False))
    assert gathers[1].start_ns < layer_starts[0] + 10_000 < gathers[1].end_ns
    assert all(before.span.end_ns < after.span.start_ns for before, after in pairwise(seen.ops))


def test_each_group_has_its_own_stream():
    ops = simulate(replace(MOE, sequence_length=512)).rank(0).ops
    overlaps = [(one, other) for one, other in pairwise(ops) if other.span.start_ns < one.span.end_ns]
    assert overlaps
    assert all(one.group != other.group for one, other in overlaps)


def test_a_hot_expert_draws_tokens_and_traffic_from_its_group_and_lengthens_only_expert_kernels():
    timeline = with_fault(MOE, FaultKind.HOT_EXPERT, (1,), strength=1)
    assert timeline.job.culprits(timeline.job.faults[0]) == (1, 5)
    ranks = [timeline.rank(rank) for rank in range(4)]
    rows = [runs_of(seen, "GroupedMatmul")[0].kernel.inputs[0][0] for seen in ranks]
    assert rows == pytest.approx(np.array([2 / 3, 2, 2 / 3, 2 / 3]) * 8192 * 4, abs=1)
    assert total_ns(runs_of(ranks[1], "MatMulV3")) == total_ns(runs_of(ranks[0], "MatMulV3"))
    dispatch = next(op for op in ranks[1].ops if op.type is OpType.ALL_TO_ALL)
    received = sum(transfer.size_bytes for transfer in dispatch.transfers if transfer.transport is Transport.HCCS)
    assert received == pytest.approx(rows[1] * 3 / 4 * 8192 * 2, rel=0.001)


@pytest.mark.parametrize(
    ("job", "kernel_type", "role"),
    [
        (replace(SERVING, dp=8, tp=1, ep=8, fused_dispatch=True, graph=True), "MoeDistributeDispatchV2", Role.EP),
        (replace(MOE, fused_dispatch=True), "MoeDistributeCombineV2", Role.EP),
        (replace(SERVING, fused_matmuls=True, graph=True), "MatmulAllReduce", None),
        (replace(EXACT, dp=1, tp=8, fused_matmuls=True), "MatmulReduceScatter", Role.TP),
    ],
)
def test_a_kernel_that_communicates_is_longest_on_the_ranks_that_wait(job, kernel_type, role):
    timeline = with_fault(job, FaultKind.SLOW_COMPUTE, (1,), strength=0.5)
    healthy, slow = (runs_of(timeline.rank(rank), kernel_type) for rank in (0, 1))
    assert total_ns(healthy) > total_ns(slow)
    assert [run.span.end_ns for run in healthy] == [run.span.end_ns for run in slow]
    assert role not in {op.group.role for op in timeline.rank(0).ops}


def test_a_slow_cpu_holds_up_eager_decoding_far_more_than_a_graph():
    eager, graph = (
        with_fault(replace(SERVING, layers=16, graph=graph), FaultKind.SLOW_CPU, (3,), strength=0.1)
        for graph in (False, True)
    )
    assert graph.healthy_step_ns < 0.7 * eager.healthy_step_ns
    assert eager.gain_ns(*eager.job.faults) > 5 * graph.gain_ns(*graph.job.faults) > 0


def test_a_replayed_graph_has_a_model_id_and_no_launches(tmp_path):
    timeline = simulate(replace(SERVING, graph=True, step_markers=False))
    output = write_text(timeline, tmp_path)[0] / "ASCEND_PROFILER_OUTPUT"
    models = {row["Type"]: row["Model ID"] for row in csv.DictReader((output / "kernel_details.csv").open())}
    assert (models["FusedInferAttentionScore"], models["ArgMaxV2"]) == ("47", "4294967295")
    names = [event["name"] for event in json.loads((output / "trace_view.json").read_text())]
    assert names.count("AscendCL@aclmdlRIExecuteAsync") == names.count("aten::argmax") == 2
    assert "npu::npu_fused_infer_attention_score" not in names
    with pytest.raises(InvalidInputError, match="text export only"):
        write_raw(timeline, tmp_path / "raw")


def test_a_host_that_runs_ahead_is_a_step_in_front_and_hides_a_later_pause():
    job = replace(EXACT, steps=4, runs_ahead=True)
    timeline = with_fault(job, FaultKind.GC, (2,), strength=0.1, period=4)
    seen = timeline.rank(0)
    assert Action.SYNCHRONIZE not in {span.action for span in seen.host_spans}
    last = seen.kernels[-1]
    assert last.span.start_ns - last.launch.end_ns == pytest.approx(timeline.mean_step_ns, rel=0.02)
    assert timeline.mean_step_ns == timeline.healthy_step_ns


def test_a_late_capture_numbers_its_ops_from_0_and_a_long_one_has_twice_the_steps():
    timeline = simulate(replace(EXACT, late_starts=(1,), late_stops=(2,)))
    usual, late, long = map(timeline.rank, range(3))
    assert [list(seen.steps) for seen in (usual, late, long)] == [[10, 11], [11, 12], [10, 11, 12, 13]]
    assert late.ops[0].index == 0
    assert late.ops[0].span.end_ns == next(op for op in usual.ops if op.step == 11).span.end_ns
    assert timeline.mean_step_ns == simulate(EXACT).mean_step_ns


def test_a_device_can_be_slow_in_one_step_only():
    timeline = with_fault(EXACT, FaultKind.SLOW_COMPUTE, (3,), strength=0.5, period=2)
    ratios = {(run.step, round(run.span.duration_ns / run.kernel.nominal_ns, 2)) for run in timeline.rank(3).kernels}
    assert ratios == {(10, 1), (11, 1.5)}


def test_a_slow_network_slows_exactly_the_links_that_leave_or_enter_the_host():
    timeline = with_fault(replace(EXACT, dp=32, steps=1, layers=1), FaultKind.SLOW_NETWORK, (9,))
    slow = {
        (rank // 8, transfer.peer // 8)
        for rank in range(32)
        for op in timeline.rank(rank).ops
        for transfer in op.transfers
        if transfer.size_bytes > 10**6 and transfer.size_bytes / transfer.span.duration_ns < 15
    }
    assert slow == {(0, 1), (1, 2)}


def test_the_ends_of_a_slow_link_leave_a_collective_last():
    timeline = with_fault(replace(PLAIN, uneven_ends=True), FaultKind.SLOW_LINK, (2, 5))
    ends = [timeline.rank(rank).ops[0].span.end_ns for rank in range(8)]
    assert set(np.argsort(ends)[-2:]) == {2, 5}
    assert ends[2] == ends[5] > ends[0] + 1_000_000


def test_clocks_drift_apart_between_hosts_only():
    job = replace(EXACT, dp=16, clock_drift_ppm=50)
    timeline = simulate(job)
    first, neighbour, remote = (timeline.rank(rank).ops[-1].span.end_ns for rank in (0, 1, 8))
    assert first == neighbour
    assert 0 < abs(first - remote) <= 100e-6 * job.steps * timeline.mean_step_ns


def test_healthy_devices_tokens_and_outliers_vary_as_asked():
    def slowness(timeline, rank):
        return np.array([run.span.duration_ns / run.kernel.nominal_ns for run in timeline.rank(rank).kernels])

    spread = simulate(replace(EXACT, device_spread=0.02))
    speeds = [slowness(spread, rank).mean() for rank in range(8)]
    assert 0.98 <= min(speeds) < max(speeds) - 0.02 <= 1

    noisy = slowness(simulate(replace(EXACT, steps=20, outlier_share=0.1)), 0)
    assert (noisy > 1).mean() == pytest.approx(0.1, abs=0.03)
    assert noisy.max() == 2

    seen = simulate(replace(EXACT, steps=50, layers=1, token_spread=0.03)).rank(0)
    assert np.std([run.kernel.inputs[0][0] for run in runs_of(seen, "RmsNorm")]) == pytest.approx(246, rel=0.3)


def test_raw_captures_say_which_device_they_are_of(tmp_path, data):
    def devices(folder):
        return {path.parent.name: json.loads(path.read_text())["devices"] for path in folder.rglob("sample.json")}

    assert devices(write_raw(simulate(replace(MOE, steps=1)), tmp_path)[0]) == devices(data / "raw-llm")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ep": 3}, "ep must divide"),
        ({"fused_dispatch": True}, "needs an ep"),
        ({"graph": True}, "only vllm"),
        ({"framework": Framework.FSDP, "tp": 2}, "fsdp needs a tp"),
        ({"framework": Framework.VLLM}, "vllm needs an ep"),
        ({"late_starts": (8,)}, "no rank 8"),
        ({"faults": (Fault(FaultKind.HOT_EXPERT, (0,)),)}, "needs an ep"),
        ({"faults": (Fault(FaultKind.SLOW_NETWORK, (0,)),)}, "second host"),
    ],
)
def test_an_impossible_job_is_explained(changes, message):
    with pytest.raises(InvalidInputError, match=message):
        replace(PLAIN, **changes)


def test_a_job_whose_first_fault_leaves_room_for_no_other_keeps_that_one():
    assert len(realistic_job(JobKind.FUSED_MOE, 100_000).faults) == 1
