"""The server's side of an order, over a real socket, with the test in the collectors' place."""

import shutil

import pytest

from npuscope.errors import InvalidInputError, LimitError, NotFoundError
from npuscope.store.control_schema import capture_orders, nodes, order_nodes
from npuscope.v1 import nodes_pb2 as api
from npuscope.v1.nodes_pb2 import CaptureOrder, NodeProgress
from npuscope_control.orders import tracker
from tests.support.command_line import command
from tests.support.mesh import capture_folder, job, parser, serving_parser, small_job  # noqa: F401
from tests.support.orders import ended, get_order, place_order
from tests.support.waiting import wait_for


@pytest.fixture
def mesh(parser):  # noqa: F811
    for name in "ab":
        beat(parser, name)
    return parser


def beat(mesh, name, progress=None, **fields):
    status = api.NodeStatus(name=name, jobs=[api.NodeJob(name="llama")])
    return mesh.client.agent.Heartbeat(api.HeartbeatRequest(status=status, progress=progress, **fields)).orders


def fall_silent(mesh, name):
    with mesh.store.database.writing() as connection:
        connection.execute(nodes.update().where(nodes.c.name == name).values(last_seen_ns=nodes.c.last_seen_ns - 61e9))


def test_orders_of_one_job_take_turns_under_names_of_their_own(mesh):
    first, second = place_order(mesh), place_order(mesh)
    assert first.run != second.run
    assert (first.state, second.state) == (CaptureOrder.STATE_RUNNING, CaptureOrder.STATE_QUEUED)
    assert [order.id for order in beat(mesh, "a")] == [first.id]
    mesh.client.nodes.CancelCaptureOrder(api.CancelCaptureOrderRequest(id=first.id))
    assert [order.id for order in wait_for(lambda: beat(mesh, "a"))] == [second.id]
    assert [(order.id, order.state) for order in mesh.client.orders("llama")] == [
        (second.id, CaptureOrder.STATE_RUNNING),
        (first.id, CaptureOrder.STATE_CANCELLED),
    ]
    assert not mesh.client.orders("qwen")


def test_a_retry_replaces_the_order_for_its_run_until_that_records(mesh):
    first, retry = place_order(mesh, run="r"), place_order(mesh, run="r")
    assert (get_order(mesh, first).state, retry.state) == (CaptureOrder.STATE_CANCELLED, CaptureOrder.STATE_RUNNING)
    beat(mesh, "a", {retry.id: NodeProgress(state=NodeProgress.STATE_RECORDING, rank_count=2)})
    with pytest.raises(InvalidInputError, match=f"order {retry.id} is already recording"):
        place_order(mesh, run="r")


def test_a_request_that_is_sent_twice_places_one_order(mesh):
    assert place_order(mesh, request_id="x") == place_order(mesh, request_id="x")
    assert len(mesh.client.orders()) == 1


def test_a_node_that_falls_silent_is_named_once_the_others_have_delivered(mesh, job, monkeypatch):  # noqa: F811
    monkeypatch.setattr(tracker, "_START_GRACE_NS", 0)
    order = place_order(mesh, run="r")
    beat(mesh, "a", {order.id: NodeProgress(state=NodeProgress.STATE_RECORDED, rank_count=2)})
    fall_silent(mesh, "b")
    for rank in (2, 3):
        shutil.rmtree(capture_folder(job, rank))
    mesh.collect(job, node="a", run="r")
    order = ended(mesh, order)
    assert (order.state, order.arrived_rank_count) == (CaptureOrder.STATE_PARTIAL, 2)
    assert [each.state for each in order.nodes] == [NodeProgress.STATE_DELIVERED, NodeProgress.STATE_SILENT]


def test_an_order_is_partial_when_a_node_without_a_collector_has_ranks(mesh, job):  # noqa: F811
    order = place_order(mesh, run="r")
    for node, rank in (("a", 0), ("b", 1)):
        beat(mesh, node, {order.id: NodeProgress(state=NodeProgress.STATE_RECORDED, rank_count=1)})
        mesh.collect(capture_folder(job, rank), node=node, run="r")
    order = ended(mesh, order)
    assert (order.state, order.arrived_rank_count) == (CaptureOrder.STATE_PARTIAL, 2)


def test_a_silent_node_is_no_loss_when_every_rank_has_come(mesh, job):  # noqa: F811
    fall_silent(mesh, "b")
    order = place_order(mesh, run="r")
    mesh.collect(job, node="a", run="r")
    assert ended(mesh, order).state == CaptureOrder.STATE_SUCCEEDED


def test_an_order_outlives_the_server_whose_absence_makes_no_node_silent(tmp_path):
    with serving_parser(tmp_path / "server") as before:
        beat(before, "a")
        order = place_order(before, timeout_ns=1_500_000_000)
        fall_silent(before, "a")
    with serving_parser(tmp_path / "server") as after:
        order = ended(after, order)
    assert (order.state, order.nodes[0].trouble) == (CaptureOrder.STATE_FAILED, NodeProgress.TROUBLE_TIMED_OUT)


def test_old_nodes_and_orders_are_forgotten(tmp_path):
    with serving_parser(tmp_path / "server") as before:
        beat(before, "old")
        beat(before, "new")
        _, kept = place_order(before, run="old"), place_order(before, run="new")
        with before.store.database.writing() as connection:
            connection.execute(nodes.update().where(nodes.c.name == "old").values(last_seen_ns=1))
            connection.execute(capture_orders.update().where(capture_orders.c.run == "old").values(expires_ns=1))
    with serving_parser(tmp_path / "server") as after:
        wait_for(lambda: [node.status.name for node in after.client.collectors()] == ["new"])
        assert [order.id for order in after.client.orders()] == [kept.id]
        with after.store.database.reading() as connection:
            assert {row.order_id for row in connection.execute(order_nodes.select())} == {kept.id}


def test_bad_requests_are_refused(mesh, tmp_path):
    with pytest.raises(LimitError, match="at most a week"):
        place_order(mesh, timeout_ns=2**62)
    with pytest.raises(NotFoundError, match="no capture order"):
        get_order(mesh, CaptureOrder(id="none"))
    for _ in range(16):
        place_order(mesh)
    with pytest.raises(LimitError, match="16 orders waiting"):
        place_order(mesh)
    for name in "ab":
        beat(mesh, name, stopping=True)
    refusal = command(tmp_path, "capture", "--job", "llama", "--server", mesh.address, status=1)
    assert "it was last on a, b, now silent or stopped" in refusal.stderr
