import pytest

from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_COMPUTE
from npuscope_simulator import Fault, FaultKind
from tests.support.planted import group, span
from tests.support.tuner import skipped


def test_the_slow_rank_is_named_and_those_that_wait_are_not(ask, slow_rank_5):
    answer = ask(slow_rank_5, "FindSlowRanks")
    assert answer.slow_ranks == [5]
    assert {each.rank: each.causes for each in answer.ranks if each.causes} == {5: [CAUSE_KIND_SLOW_COMPUTE]}
    assert 5 in answer.ranks[4].waits_for_ranks
    assert answer.suggestions


def test_captured_ranks_that_wait_for_an_uncaptured_one_are_not_blamed(ask, level2):
    slow_ranks = set(ask(level2, "FindSlowRanks").slow_ranks)
    assert 5 in slow_ranks
    assert not slow_ranks & {0, 1}


def test_the_stage_that_waits_is_not_blamed(ask, pipeline):
    assert ask(pipeline, "FindSlowRanks").slow_ranks == [2, 3]


@pytest.mark.parametrize("name", ["text-level2", "pipeline-4rank", "rdma-2023"])
def test_healthy_real_links_get_no_alarm(ask, load, data, name):
    answer = ask(load(data / name), "FindSlowLinks", hardware={"chip": "910B"})
    assert answer.transports[0].transport == "HCCS"
    assert 0.5 < answer.transports[0].utilization_ratio < 0.8
    assert not answer.slow_links
    assert not any(transport.suggestions for transport in answer.transports)


def test_a_slow_link_is_named_once_and_its_ends_are_no_slow_ranks(ask, simulated):
    run = simulated(Fault(FaultKind.SLOW_LINK, (2, 3), cost=0.3))
    answer = ask(run, "FindSlowLinks")
    (link,) = answer.slow_links
    assert (link.ranks, link.transport) == ([2, 3], "HCCS")
    assert link.expected_gigabytes_per_second == pytest.approx(20, rel=0.1)
    assert "ranks 2 and 3" in answer.summary
    assert not ask(run, "FindSlowRanks").slow_ranks


def lone_link(plant, packet_bytes, packet_count):
    """10 ms of transfers in an 11 ms step."""
    length = 10 / packet_count
    copy = {"op_name": "op", "name": "Memcpy", "link_type": "HCCS", "local_rank": 0, "peer": 1, "plane": 0}
    tables = {
        "kernels": [span(-1, 0, name="k")],
        "comm_ops": [span(0, 10, name="op", group_key="1")],
        "comm_tasks": [
            span(n * length, (n + 1) * length, size_bytes=packet_bytes, **copy) for n in range(packet_count)
        ],
        "groups": [group("1", [0, 1], 0)],
    }
    return plant({0: tables})


@pytest.mark.parametrize(
    ("packet_bytes", "packet_count", "advice"),
    [(139_000_000, 1, "Even large HCCS"), (141_000_000, 1, None), (1_000, 50, "Fuse small"), (1_000_000, 50, None)],
)
def test_a_transport_gets_advice_for_low_speed_or_tiny_packets(ask, plant, packet_bytes, packet_count, advice):
    answer = ask(lone_link(plant, packet_bytes, packet_count), "FindSlowLinks", hardware={"chip": "910B"})
    assert [advice in text for text in answer.transports[0].suggestions] == ([True] if advice else [])


def test_a_lone_unrated_link_gets_no_all_clear(ask, plant):
    answer = ask(lone_link(plant, 10_000_000, 1), "FindSlowLinks")
    assert answer.summary == "No links could be compared."
    assert set(skipped(answer)) == {"like-links", "nominal-bandwidth"}
