from collections import Counter, defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from npuscope.errors import InvalidInputError
from npuscope_simulator import Fault, FaultKind, GradientSync, Job, PipelineStyle, random_job, simulate
from npuscope_simulator.model.network import Role
from npuscope_simulator.model.program import Action
from npuscope_simulator.presets import DENSE_FAULTS
from npuscope_simulator.records import TaskType, Transport

SMALL = Job(dp=4, tp=2, pp=2, steps=2, micro_batches=2, layers=1)
EXACT = replace(SMALL, noise=0, link_noise=0, host_clock_offset_ns=0, device_clock_offset_ns=0)


def with_fault(job, *arguments, **options):
    return simulate(replace(job, faults=(Fault(*arguments, **options),)))


def durations(seen):
    return [run.span.duration_ns for run in seen.kernels]


def test_groups_follow_megatrons_rank_order():
    groups = simulate(SMALL).rank(11).groups
    assert groups[Role.TP].ranks == (10, 11)
    assert groups[Role.DP].ranks == (9, 11, 13, 15)
    assert groups[Role.PP].ranks == (3, 11)


@pytest.mark.parametrize("style", PipelineStyle)
@pytest.mark.parametrize(("stages", "micro_batches"), [(2, 1), (4, 2), (4, 3), (3, 8), (8, 4)])
def test_a_pipeline_has_the_bubble_of_1f1b(style, stages, micro_batches):
    job = replace(EXACT, dp=1, tp=1, steps=1, pipeline_style=style)
    alone = simulate(replace(job, pp=1, micro_batches=2)).mean_step_ns
    one_pass = alone - simulate(replace(job, pp=1, micro_batches=1)).mean_step_ns
    expected = alone + (micro_batches + stages - 3) * one_pass
    measured = simulate(replace(job, pp=stages, micro_batches=micro_batches)).mean_step_ns
    transfer_ns = 8192 * 8192 * 2 / 20  # bf16 activations at 20 GB/s
    assert expected < measured < expected + 4 * (micro_batches + stages - 1) * transfer_ns


@pytest.mark.parametrize("seed", range(12))
def test_collectives_end_together_after_the_last_arrival_and_hold_their_tasks(seed):
    timeline = simulate(random_job(seed, max_ranks=24))
    meetings = defaultdict(list)
    for rank, offset in enumerate(timeline.clock_offsets_ns):
        seen = timeline.rank(rank)
        assert all(run.launch.end_ns < run.span.start_ns for run in seen.kernels + seen.ops)
        assert all(before.span.end_ns < after.span.start_ns for before, after in pairwise(seen.kernels))
        for op in seen.ops:
            assert all(op.span.start_ns <= task.start_ns <= task.end_ns <= op.span.end_ns for task in op.tasks)
            if op.group.role is not Role.PP:
                meetings[op.group, op.index].append((op.span.start_ns - offset, op.span.end_ns - offset))
    for (group, _), spans in meetings.items():
        starts, ends = zip(*spans, strict=True)
        assert len(spans) == len(group.ranks)
        assert max(starts) < min(ends) == max(ends)


def test_a_healthy_job_has_equal_stages_and_little_idle_time():
    timeline = simulate(Job())
    first, last = timeline.rank(0), timeline.rank(15)
    assert sum(durations(first)) == pytest.approx(sum(durations(last)), rel=0.01)
    assert [span.action for span in first.host_spans] == [Action.FETCH, Action.SYNCHRONIZE] * 3
    assert max(span.span.duration_ns for span in first.host_spans[::2]) < 0.001 * timeline.mean_step_ns


def test_kernel_noise_has_the_asked_spread():
    kernels = simulate(Job(noise=0.05)).rank(3).kernels
    assert np.std([run.span.duration_ns / run.kernel.nominal_ns for run in kernels]) == pytest.approx(0.05, rel=0.15)


def test_overlapping_gradients_shortens_the_step():
    job = replace(EXACT, layers=4)
    assert simulate(job).mean_step_ns < simulate(replace(job, gradient_sync=GradientSync.BLOCKING)).mean_step_ns


def test_clocks_differ_much_between_hosts_and_little_inside_one():
    offsets = simulate(replace(SMALL, host_clock_offset_ns=10**9)).clock_offsets_ns
    assert 0 < np.ptp(offsets[:8]) <= 80_000
    assert abs(offsets[0] - offsets[8]) > 10**6


def test_random_jobs_cover_every_kind_and_each_fault_costs_what_it_says():
    counts, kinds = Counter(), set()
    for seed in range(60):
        job = random_job(seed, max_ranks=32)
        assert 8 <= job.world_size <= 32
        assert max(Counter(rank for fault in job.faults for rank in fault.ranks).values(), default=1) == 1
        counts[len(job.faults)] += 1
        healthy = simulate(replace(job, faults=())).mean_step_ns
        for fault in job.faults:
            kinds.add(fault.kind)
            cost = simulate(replace(job, faults=(fault,))).mean_step_ns / healthy - 1
            assert 0.95 * fault.cost < cost < fault.cost + 0.03
    assert kinds == set(DENSE_FAULTS)
    assert counts[1] > counts[0] > counts[2] > 0


def test_slow_compute_scales_one_rank_and_leaves_all_noise_alone():
    healthy, faulty = simulate(SMALL), with_fault(SMALL, FaultKind.SLOW_COMPUTE, (5,))
    assert durations(faulty.rank(4)) == durations(healthy.rank(4))
    ratios = np.divide(durations(faulty.rank(5)), durations(healthy.rank(5)))
    assert ratios.min() > 1.2
    assert np.ptp(ratios) < 0.001


def test_peers_wait_for_the_unprofiled_rank():
    timeline = with_fault(replace(SMALL, dp=8, tp=1, pp=1), FaultKind.UNPROFILED_RANK, (5,))
    assert timeline.job.captured_ranks == (0, 1, 2, 3, 4, 6, 7)
    waits = Counter()
    for task in (task for op in timeline.rank(0).ops for task in op.tasks if task.type is TaskType.WAIT):
        waits[task.peer] += task.end_ns - task.start_ns
    (longest, longest_ns), (_, next_ns) = waits.most_common(2)
    assert longest == 5
    assert longest_ns > 5 * next_ns


@pytest.mark.parametrize("ends", [(0, 1), (1, 5), (3, 11)], ids=["tp", "dp", "pp"])
def test_only_the_slow_link_is_slow(ends):
    timeline = with_fault(EXACT, FaultKind.SLOW_LINK, ends)
    slow = {
        (rank, transfer.peer)
        for rank in range(16)
        for op in timeline.rank(rank).ops
        for transfer in op.transfers
        if transfer.size_bytes > 10**6 and transfer.size_bytes / transfer.span.duration_ns < 15
    }
    assert slow == {ends, ends[::-1]}


def test_links_are_hccs_inside_a_host_and_rdma_between_hosts():
    seen = simulate(replace(SMALL, dp=24, tp=1, pp=1)).rank(9)
    links = {(transfer.peer, transfer.transport) for op in seen.ops for transfer in op.transfers}
    neighbours = {(peer, Transport.HCCS) for peer in (8, 10, 11, 12, 13, 14, 15)}
    assert links == {(9, Transport.LOCAL), (17, Transport.RDMA), *neighbours}


def test_garbage_collection_can_strike_in_some_steps_only():
    timeline = with_fault(replace(SMALL, steps=4), FaultKind.GC, (2,), period=2)
    assert [span.step for span in timeline.rank(2).host_spans if span.action is Action.COLLECT_GARBAGE] == [11, 13]


@pytest.mark.parametrize("spread", [False, True])
def test_a_heavy_stage_has_more_or_bigger_kernels_on_all_its_ranks(spread):
    timeline = with_fault(EXACT, FaultKind.STAGE_IMBALANCE, (9,), spread=spread)
    light, heavy = durations(timeline.rank(0)), durations(timeline.rank(8))
    assert heavy == durations(timeline.rank(15))
    assert sum(heavy) > 1.2 * sum(light)
    assert (len(heavy) == len(light)) == spread


def test_uneven_sequences_show_in_shapes_and_move_between_replicas():
    timeline = with_fault(SMALL, FaultKind.WORKLOAD_IMBALANCE)
    by_replica = [
        {run.step: run.kernel.inputs[0][0] for run in timeline.rank(rank).kernels if run.kernel.type == "RmsNorm"}
        for rank in (0, 2, 4, 6)
    ]
    tokens = np.array([list(by_step.values()) for by_step in by_replica])
    assert tokens.sum(axis=0).tolist() == [4 * 8192] * 2
    assert tokens[:, 0].argmax() != tokens[:, 1].argmax()


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Fault(FaultKind.GC, (16,)), "no rank 16"),
        (Fault(FaultKind.GC), "at least one rank"),
        (Fault(FaultKind.GC, (1,), float("nan")), "fraction of a step"),
        (Fault(FaultKind.SLOW_LINK, (1, 1)), "exactly two"),
        (Fault(FaultKind.SLOW_LINK, (0, 3)), "has links to 1, 2, 4, 6, 8"),
        (Fault(FaultKind.STAGE_IMBALANCE, (0, 8)), "leaves alone"),
        (Fault(FaultKind.WORKLOAD_IMBALANCE, cost=5), "at most"),
    ],
)
def test_an_impossible_fault_is_explained(fault, message):
    with pytest.raises(InvalidInputError, match=message):
        simulate(replace(SMALL, faults=(fault,)))
