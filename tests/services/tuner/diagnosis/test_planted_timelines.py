"""Data-parallel jobs small enough to work out by hand."""

import pytest

from npuscope.v1 import diagnosis_pb2 as api
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.planted import MS, group, plant, span

TRANSFER_MS = 10


def data_parallel(store, steps, *, host_barrier=False):
    """Each step gives, per rank, its compute and then its idle milliseconds before the all-reduce."""
    ranks = list(range(len(steps[0])))
    captures = {rank: {"kernels": [], "comm_ops": [], "groups": [group("1", ranks, rank, "dp")]} for rank in ranks}
    now = 0
    for step, work in enumerate(steps, 1):
        last = now + max(compute + idle for compute, idle in work)
        for rank, (compute, idle) in enumerate(work):
            arrival = last if host_barrier else now + compute + idle
            op = span(arrival, last + TRANSFER_MS, step=step, name=f"hcom_allReduce__1_{step}_1", group_key="1")
            captures[rank]["kernels"].append(span(now, now + compute, step=step, name="MatMul"))
            captures[rank]["comm_ops"].append(op)
        now = last + TRANSFER_MS
    return diagnose(plant(store, captures))


def causes(diagnosis):
    return [
        (cause.kind, list(cause.ranks), pytest.approx(cause.recoverable_ns / MS, abs=0.01))
        for cause in diagnosis.causes
    ]


def test_a_fault_that_another_hides_is_reported_with_nothing_to_win_yet(store):
    diagnosis = data_parallel(store, [[(100, 0), (150, 0), (100, 20), (100, 0)]] * 2)
    assert causes(diagnosis) == [(api.CAUSE_KIND_SLOW_COMPUTE, [1], 30), (api.CAUSE_KIND_HOST, [2], 0)]
    assert "it costs 20 ms per step" in diagnosis.causes[1].evidence[-1]


def test_ranks_that_idle_at_a_host_barrier_are_victims(store):
    diagnosis = data_parallel(store, [[(100, 0), (150, 0), (100, 0), (100, 0)]] * 2, host_barrier=True)
    assert causes(diagnosis) == [(api.CAUSE_KIND_SLOW_COMPUTE, [1], 50)]


def test_a_late_rank_that_changes_with_each_step_is_no_bad_device(store):
    steps = [[(140 if rank == step else 100, 0) for rank in range(4)] for step in range(3)]
    assert causes(data_parallel(store, steps)) == [(api.CAUSE_KIND_WORKLOAD_IMBALANCE, [0, 1, 2, 3], 30)]


def test_half_of_the_ranks_can_be_slow(store):
    diagnosis = data_parallel(store, [[(100, 0), (100, 0), (120, 0), (120, 0)]] * 2)
    assert causes(diagnosis) == [(api.CAUSE_KIND_SLOW_COMPUTE, [2, 3], 20)]


@pytest.mark.parametrize("work", [[(100, 0), (102, 0), (101, 0)], [(100, 40), (100, 40), (100, 40)]])
def test_a_small_difference_or_a_stall_on_all_ranks_is_no_cause(store, work):
    assert causes(data_parallel(store, [work] * 2)) == []


def test_a_device_that_throttles_in_one_step_is_priced_by_that_step(store):
    steps = [[(160 if (rank, step) == (2, 1) else 100, 0) for rank in range(4)] for step in range(3)]
    assert causes(data_parallel(store, steps)) == [(api.CAUSE_KIND_SLOW_COMPUTE, [2], 20)]


def test_sends_that_do_not_wait_for_their_receiver_still_link_the_stages(store):
    ranks, now = [0, 1, 2], 0
    captures = {}
    for rank, compute in zip(ranks, (100, 160, 100), strict=True):
        receive = [span(0, now + 1, name="hcom_receive__1_0_1", group_key="1")] if rank else []
        kernel = span(now + 1, now + 1 + compute, name="MatMul")
        now += 1 + compute
        send = [span(now, now + 0.01, name="hcom_send__1_1_1", group_key="1")] if rank < 2 else []
        barrier = span(now + 0.01, 370, name="hcom_allReduce__2_0_1", group_key="2")
        groups = [group("1", ranks, rank, "pp"), group("2", ranks, rank, "default_group")]
        captures[rank] = {"kernels": [kernel], "comm_ops": [*receive, *send, barrier], "groups": groups}
    assert causes(diagnose(plant(store, captures))) == [(api.CAUSE_KIND_STAGE_IMBALANCE, [1], 60)]


@pytest.mark.parametrize(
    ("longer", "kind"),
    [("FlashAttentionScore", api.CAUSE_KIND_WORKLOAD_IMBALANCE), ("MatMul", api.CAUSE_KIND_SLOW_COMPUTE)],
)
def test_longer_attention_at_the_same_shapes_is_down_to_packed_sequences(store, longer, kind):
    def capture(rank):
        attention_ms, matmul_ms = (
            80 if rank == 2 and name == longer else 50 for name in ("FlashAttentionScore", "MatMul")
        )
        kernels = [
            span(0, attention_ms, name="FlashAttentionScore", input_shapes="8192,128", step=1),
            span(attention_ms, attention_ms + matmul_ms, name="MatMul", input_shapes="8192,128", step=1),
        ]
        op = span(attention_ms + matmul_ms, 140, step=1, name="hcom_allReduce__1_0_1", group_key="1")
        return {"kernels": kernels, "comm_ops": [op], "groups": [group("1", [0, 1, 2, 3], rank, "dp")]}

    (cause,) = diagnose(plant(store, {rank: capture(rank) for rank in range(4)})).causes
    assert (cause.kind, cause.ranks) == (kind, [2])


def test_a_kernel_that_is_fused_with_a_collective_does_not_make_the_ranks_that_wait_slow(store):
    def capture(rank):
        # Ranks 2 and 3 share the fused collective, and rank 3 waits in it.
        arrival, end = 80 if rank == 2 else 50, 130 if rank in (2, 3) else 100
        kernels = [
            span(0, arrival, name="MatMul", input_shapes="8192,128", step=1),
            span(arrival, end, name="MatmulAllReduce", input_shapes="8192,128", step=1),
        ]
        op = span(end, 140, step=1, name="hcom_allReduce__1_0_1", group_key="1")
        return {"kernels": kernels, "comm_ops": [op], "groups": [group("1", list(range(6)), rank)]}

    diagnosis = diagnose(plant(store, {rank: capture(rank) for rank in range(6)}))
    assert [cause.ranks for cause in diagnosis.causes if cause.kind == api.CAUSE_KIND_SLOW_COMPUTE] == [[2]]


@pytest.mark.parametrize("overlap_ms", [0, 0.002])
def test_a_wait_is_no_host_stall_when_its_op_ends_just_after_the_next_begins(store, overlap_ms):
    def capture(rank):
        arrival = 150 if rank == 1 else 100
        ops = [(arrival, 160 + overlap_ms), (160, 170)]
        return {
            "kernels": [span(0, arrival, name="MatMul", step=1)],
            "comm_ops": [span(*op, step=1, name=f"hcom_allReduce__1_{n}_1", group_key="1") for n, op in enumerate(ops)],
            "groups": [group("1", [0, 1, 2], rank, "dp")],
        }

    diagnosis = diagnose(plant(store, {rank: capture(rank) for rank in range(3)}))
    assert causes(diagnosis) == [(api.CAUSE_KIND_SLOW_COMPUTE, [1], 50)]


@pytest.mark.parametrize(("slow_ops", "kinds"), [({5}, []), (range(12), [api.CAUSE_KIND_SLOW_LINK])])
def test_one_slow_transfer_is_no_slow_link(store, slow_ops, kinds):
    ranks, size = [0, 1, 2, 3], 20_000_000
    lengths_ms = [1 + (24 / len(slow_ops) if n in slow_ops else 0) for n in range(12)]
    starts_ms = [2 * (n + 1) + sum(lengths_ms[:n]) for n in range(12)]

    def capture(rank):
        transit_ns = [round((length if rank == 0 else 1) * MS) for length in lengths_ms]
        names = [f"hcom_allReduce__1_{n}_1" for n in range(12)]
        ops = [
            span(at, at + ms, name=name, group_key="1")
            for name, at, ms in zip(names, starts_ms, lengths_ms, strict=True)
        ]
        packets = {"transport": "RDMA", "packet_bytes": size, "packet_count": 1}
        link = {
            "group_key": "1",
            "op_type": "allreduce",
            "transport": "RDMA",
            "local_rank": rank,
            "peer": (rank + 1) % 4,
        }
        return {
            "kernels": [span(at - 2, at, name="MatMul") for at in starts_ms],
            "comm_ops": ops,
            "comm_sizes": [
                packets | {"op_name": name, "duration_ns": ns} for name, ns in zip(names, transit_ns, strict=True)
            ],
            "links": [link | {"size_bytes": 12 * size, "duration_ns": sum(transit_ns)}],
            "groups": [group("1", ranks, rank, "dp")],
        }

    diagnosis = diagnose(plant(store, {rank: capture(rank) for rank in ranks}))
    assert [cause.kind for cause in diagnosis.causes] == kinds
    assert ("A single transfer" in diagnosis.summary) == (not kinds)


@pytest.mark.parametrize("overlap_ms", [0, 0.002])
@pytest.mark.parametrize("following", ["kernel", "op"])
def test_a_wait_for_an_overlapped_op_is_no_host_stall_when_what_follows_is_stamped_early(store, following, overlap_ms):
    def capture(rank):
        last_gradient, resumed = 150 if rank == 1 else 100, 160 - overlap_ms
        ops = [span(last_gradient - 20, 160, name="hcom_allReduce__1_0_1", group_key="1")]
        ops += [span(last_gradient - 10, last_gradient - 9, name="hcom_allReduce__3_0_1", group_key=f"3{rank}")]
        ops += [span(resumed if following == "op" else 165, 170, name="hcom_allReduce__2_0_1", group_key="2")]
        kernels = [span(0, last_gradient, name="MatMul")] + [span(resumed, 165, name="Add")] * (following == "kernel")
        groups = [group(key, [0, 1, 2], rank, role) for key, role in (("1", "dp"), ("2", "default_group"))]
        return {"kernels": kernels, "comm_ops": ops, "groups": groups}

    diagnosis = diagnose(plant(store, {rank: capture(rank) for rank in range(3)}))
    assert [(cause.kind, cause.ranks) for cause in diagnosis.causes] == [(api.CAUSE_KIND_SLOW_COMPUTE, [1])]
