"""Ranks that do the same work in each step, and were captured in different steps."""

import pytest

from npuscope.v1.communication_pb2 import COMMUNICATION_SPLIT_OP
from npuscope.v1.hotspots_pb2 import HOTSPOT_KIND_COLLECTIVES, HOTSPOT_KIND_HOST_APIS, HOTSPOT_KIND_KERNELS
from tests.support.planted import MS, group, span
from tests.support.tuner import skipped

SHAPES = "100,4096;8,4096,1024;;;8"


def capture(rank, steps, op_ms=10):
    """Each step has 4 ms of CANN calls, 20 ms of one kernel on 100 tokens, 5 ms of idling and an exposed op."""
    ops = [span(50 * n + 25, 50 * n + 25 + op_ms, name=f"hcom_allReduce__001_{n}_1", step=n) for n in steps]
    copy = {"name": "Memcpy", "link_type": "HCCS", "local_rank": rank, "peer": (rank + 1) % 3, "size_bytes": 1000}
    return {
        "kernels": [span(50 * n, 50 * n + 20, name="GroupedMatmul", input_shapes=SHAPES, step=n) for n in steps],
        "host_spans": [span(50 * n, 50 * n + 4, kind="api", name="AscendCL@launch") for n in steps],
        "comm_ops": [op | {"group_key": "1001"} for op in ops],
        "comm_tasks": [copy | {"op_name": op["name"], "start_ns": op["start_ns"], "duration_ns": MS} for op in ops],
        "groups": [group("1001", [0, 1, 2], rank, "exp")],
    }


@pytest.fixture(scope="module")
def planted(plant):
    return lambda *steps: plant({rank: capture(rank, own) for rank, own in enumerate(steps)})


@pytest.fixture(scope="module")
def short(planted):
    return planted([1, 2, 3], [1, 2], [1, 2, 3])


def spread(answer):
    return [answer.hotspots[0].least_rank_ns, answer.hotspots[0].most_rank_ns]


@pytest.mark.parametrize(
    ("rpc", "fields", "values", "per_step"),
    [
        ("ListHotspots", {"kind": HOTSPOT_KIND_KERNELS}, spread, 20 * MS),
        ("ListHotspots", {"kind": HOTSPOT_KIND_COLLECTIVES}, spread, 10 * MS),
        ("ListHotspots", {"kind": HOTSPOT_KIND_HOST_APIS}, spread, 4 * MS),
        ("ListCommunication", {}, lambda answer: [each.elapsed_ns for each in answer.records], 10 * MS),
        ("ListLinks", {}, lambda answer: [each.size_bytes for each in answer.links], 1000),
        ("FindSlowRanks", {}, lambda answer: [each.elapsed_ns for each in answer.ranks], 10 * MS),
        ("ExplainIdle", {}, lambda answer: [each.free_ns for each in answer.ranks], 5 * MS),
        ("ListExpertLoads", {}, lambda answer: [each.token_count for each in answer.groups[0].loads], 100),
        ("ListGroups", {}, lambda answer: [answer.groups[0].collective_count], 3),
    ],
)
def test_totals_are_of_the_steps_that_the_ranks_share(ask, short, rpc, fields, values, per_step):
    answer = ask(short, rpc, **fields)
    assert set(values(answer)) == {2 * per_step}
    assert "steps" in skipped(answer)


def test_the_answer_names_the_step_left_out_and_the_rank_that_lacks_it(ask, short):
    (note,) = (each.reason for each in ask(short, "GetParallelStrategy").skipped if each.name == "steps")
    assert "step 3" in note
    assert "rank 1" in note


def test_the_most_exposed_rank_may_be_the_one_with_fewer_steps(ask, plant):
    run = plant({0: capture(0, [1, 2, 3]), 1: capture(1, [1, 2], op_ms=12), 2: capture(2, [1, 2, 3])})
    assert ask(run, "ListOverlaps").overlaps[0].most_exposed_rank == 1


@pytest.mark.parametrize(
    ("steps", "step", "op_count", "left_out"),
    [
        (([1, 2, 3], [1], [1, 2, 3]), None, 3, [1]),
        (([1, 2, 3], [1, 2], [1, 2, 3]), 3, 1, [1]),
        (([1, 2], [2, 3], [1, 3]), None, 2, [1, 2]),
    ],
)
def test_a_rank_without_the_compared_steps_is_left_out_and_named(ask, planted, steps, step, op_count, left_out):
    answer = ask(planted(*steps), "ListCommunication", step=step)
    assert {each.rank: each.op_count for each in answer.records} == dict.fromkeys({0, 1, 2} - {*left_out}, op_count)
    assert skipped(answer)["comparison"] == left_out


def test_a_step_that_only_the_host_recorded_is_not_shared(ask, plant):
    captures = {rank: capture(rank, [1] if rank == 1 else [1, 2]) for rank in range(3)}
    captures[1]["host_spans"] += [span(50 * n, 50 * n + 50, kind="op", name=f"ProfilerStep#{n}") for n in (1, 2)]
    assert len(set(spread(ask(plant(captures), "ListHotspots", kind=HOTSPOT_KIND_KERNELS)))) == 1


def test_one_rank_and_listings_by_step_keep_every_step(ask, short):
    alone, by_op = (
        ask(short, "ListCommunication", rank=0),
        ask(short, "ListCommunication", split=COMMUNICATION_SPLIT_OP),
    )
    assert (alone.records[0].op_count, len(by_op.records)) == (3, 8)
    assert not [*alone.skipped, *by_op.skipped]


def test_a_rank_with_part_of_its_kernels_does_not_pass_for_lightly_loaded(ask, plant):
    captures = {rank: capture(rank, [1, 2]) for rank in range(3)}
    del captures[1]["kernels"][1]
    captures[1]["steps"] = [{"step": n, "computing_ns": 20 * MS} for n in (1, 2)]
    run = plant(captures)
    hotspots, experts = ask(run, "ListHotspots", kind=HOTSPOT_KIND_KERNELS), ask(run, "ListExpertLoads")
    assert (spread(hotspots), experts.groups[0].imbalance) == ([40 * MS, 40 * MS], 1)
    assert skipped(hotspots) == skipped(experts) == {"kernel-totals": [1]}


def test_where_no_rank_has_all_its_kernels_the_totals_come_with_a_warning(ask, load, data):
    answer = ask(load(data / "rdma-2023"), "ListHotspots", kind=HOTSPOT_KIND_KERNELS)
    assert answer.hotspots
    assert skipped(answer) == {"kernel-totals": []}
