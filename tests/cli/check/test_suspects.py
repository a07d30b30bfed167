import json
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from npuscope.errors import NotFoundError
from npuscope.v1.nodes_pb2 import Node, NodeStatus
from npuscope.v1.parser_pb2 import Capture, GetRunRequest
from npuscope_cli.checking import places
from npuscope_cli.checking.suspects import Seat, place_ranks
from tests.support.checks import verdicts, with_faults, write_job_with_a_slow_rank
from tests.support.command_line import command
from tests.support.mesh import SLOW_RANK


def node_of_rank_0(*captures):
    ranked = [Capture(rank=rank, **{"device_id": 3} | fields) for rank, fields in enumerate(captures)]
    return place_ranks(ranked, [0], ["a", "b"])[0].node


def test_a_hosts_own_name_comes_before_the_collector_that_shipped_its_capture():
    assert node_of_rank_0({"host": "A", "node": "b"}) == "a"
    assert node_of_rank_0({"path": "job/a_82442_20260603141612661_ascend_pt", "node": "b"}) == "a"
    assert node_of_rank_0({"host": "pod-0", "node": "b"}, {"host": "pod-1", "node": "a"}) == "b"


@pytest.mark.parametrize(
    ("captures", "says"),
    [
        ([{}], "a host that its capture does not name"),
        ([{"node": "a"}, {"node": "a"}], "a host that its capture does not name"),
        ([{"host": "pod-0", "node": "a"}, {"host": "pod-1", "node": "a", "device_id": 4}], "ran on pod-0"),
        ([{"host": "pod-0", "node": "a"}, {"host": "pod-0", "node": "b", "device_id": 4}], "ran on pod-0"),
    ],
)
def test_a_rank_that_cannot_be_placed_is_not_guessed_at(captures, says):
    with pytest.raises(NotFoundError, match=says):
        node_of_rank_0(*captures)


def test_a_suspect_whose_container_renumbered_its_card_is_still_found(pytorch, small_cases, tmp_path, monkeypatch):
    write_job_with_a_slow_rank(tmp_path / "job")
    command(tmp_path / "store", "analyze", tmp_path / "job")
    arguments = tmp_path / "store", "check", "--suspects", "--cases", small_cases, "--json"
    assert "ran on node000, and no node here has that name" in command(*arguments, status=1).stderr

    monkeypatch.setattr("socket.gethostname", lambda: "node000")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "4,5,6,7")
    assert "ASCEND_RT_VISIBLE_DEVICES renumbers" in command(*arguments, status=1).stderr

    monkeypatch.delenv("ASCEND_RT_VISIBLE_DEVICES")
    # The capture calls it device 2.
    for name, value in with_faults({SLOW_RANK + 1: "slow"}).items():
        monkeypatch.setenv(name, value)
    check = command(*arguments).json
    assert [device["device"] for device in check["devices"]] == ["npu:0", "npu:1", "npu:2", "npu:3"]
    assert verdicts(check) == ["healthy", "inconclusive", "healthy", "slow"]


@pytest.mark.parametrize(
    ("capture", "card"),
    [
        ({"device_id": 1}, None),
        ({}, None),
        ({"device_id": 1, "physical_device_id": 5}, 5),
        ({"physical_device_id": 0}, 0),
        ({"device_id": 5, "physical_device_id": 1}, None),
    ],
)
def test_only_a_rank_table_that_fits_the_capture_tells_the_card(capture, card):
    assert place_ranks([Capture(rank=0, host="a", **capture)], [0], ["a"])[0].card == card


def request_for(monkeypatch, seats, asked=None):
    nodes = [Node(status=NodeStatus(name="a", devices=[f"npu:{number}" for number in range(8)]))]
    monkeypatch.setattr(places, "find_seats", lambda *_: seats)
    monkeypatch.setattr(places.Client, "connect", lambda *_: nullcontext(SimpleNamespace(collectors=lambda: nodes)))
    with places.in_cluster(places.Selection([], "" if seats else None, asked), "unused", None) as place:
        return place.request


@pytest.mark.parametrize(
    ("suspect_count", "asked", "peer_count"), [(0, None, 0), (1, None, 2), (3, None, 4), (3, 0, 0), (150, None, 64)]
)
def test_peers_outnumber_the_suspects_unless_their_number_is_given(monkeypatch, suspect_count, asked, peer_count):
    seats = [Seat(rank, "a", rank, is_suspect=True, is_by_sender=False) for rank in range(suspect_count)]
    request = request_for(monkeypatch, seats, asked)
    assert (request.suspects, request.peer_count) == ([f"a:{card}" for card in range(suspect_count)], peer_count)


@pytest.mark.parametrize(("suspect_count", "expected"), [(1, (["a"], [], 0)), (4, ([], ["a"], 9))])
def test_an_unknown_card_has_its_whole_node_checked(monkeypatch, suspect_count, expected):
    seats = [Seat(rank, "a", None, is_suspect=True, is_by_sender=False) for rank in range(suspect_count)]
    request = request_for(monkeypatch, seats)
    assert (request.targets, request.suspects, request.peer_count) == expected


def test_a_rank_table_that_a_collector_finds_gives_the_physical_card(parser, tmp_path):
    write_job_with_a_slow_rank(tmp_path / "job")
    devices = [{"device_id": str(rank + 4), "rank_id": str(rank)} for rank in range(4)]
    table = {"status": "completed", "server_list": [{"server_id": "10.0.0.1", "device": devices}]}
    (tmp_path / "job" / "hccl.json").write_text(json.dumps(table))
    parser.collect(tmp_path / "job")
    captures = parser.client.parser.GetRun(GetRunRequest()).captures
    assert [capture.device_id for capture in captures] == [0, 1, 2, 3]
    assert [seat.card for seat in place_ranks(captures, [SLOW_RANK], ["node000"])] == [4, 5, 6, 7]
