import pytest

from npuscope.model.locations import locate
from npuscope.v1.parser_pb2 import Capture
from npuscope.v1.run_pb2 import Location


def folder(name):
    return f"job/{name}_82442_20260603141612661_ascend_pt"


def first_of(*captures, collectors=()):
    return locate([Capture(rank=rank, **fields) for rank, fields in enumerate(captures)], collectors)[0]


@pytest.mark.parametrize(
    ("captures", "host"),
    [
        ([{"host": "own", "path": folder("named")}], "own"),
        ([{"path": folder("npu_node-7")}], "npu_node-7"),
        ([{"node": "a"}, {"node": "b"}], "a"),
        ([{"node": "a"}] * 8 + [{"node": "b"}] * 8, "a"),
        # Worker names that a job chose.
        ([{"path": folder("rank0")}], None),
        ([{"path": folder("llama")}] * 16, None),
        ([{"path": folder("llama")}] * 17 + [{"path": folder("node1")}], None),
        ([{"path": folder("llama"), "device_id": 0}] * 2, None),
        # One machine that sent a whole job's folder, or read a shared disk.
        ([{"node": "laptop", "device_id": 0}, {"node": "laptop", "device_id": 1}], None),
        ([{"node": "a", "device_id": 0}] * 2 + [{"node": "b"}], None),
    ],
)
def test_a_host_is_named_only_on_evidence(captures, host):
    location = first_of(*captures)
    assert (location.host if location.HasField("host") else None) == host


def test_a_pod_is_placed_on_the_node_whose_collector_sent_it():
    assert first_of({"host": "pod-0", "node": "a"}, collectors=["a"]) == Location(host="pod-0", node="a")
    assert first_of({"host": "A", "node": "a"}, collectors=["a"]) == Location(host="A")
    assert first_of({"host": "pod-0", "node": "a"}, {"host": "pod-1", "node": "a"}, collectors=["a"]).node == ""


@pytest.mark.parametrize(
    ("capture", "expected"),
    [
        ({}, {}),
        ({"device_id": 0}, {"device": 0, "device_may_be_renumbered": True}),
        ({"device_id": 1, "physical_device_id": 5}, {"device": 5}),
        ({"device_id": 5, "physical_device_id": 1}, {"device": 5, "device_may_be_renumbered": True}),
    ],
)
def test_only_a_rank_table_gives_the_physical_card(capture, expected):
    assert first_of(capture) == Location(**expected)
