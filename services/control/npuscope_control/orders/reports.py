"""The orders' share of a heartbeat."""

import sqlalchemy as sa

from npuscope.rpc.limits import check_text
from npuscope.store.control_schema import capture_orders, order_nodes
from npuscope.store.store import Store
from npuscope.v1.nodes_pb2 import CaptureOrder, HeartbeatRequest, NodeProgress
from npuscope_control.orders import records

_LONGEST_MESSAGE_BYTES = 8 << 10


def exchange_progress(store: Store, request: HeartbeatRequest) -> list[CaptureOrder]:
    """Stores what the node says of its orders, and returns those that are running."""
    request.DiscardUnknownFields()
    for progress in request.progress.values():
        check_text("an order's message", progress.message, _LONGEST_MESSAGE_BYTES)
        progress.node = request.status.name
    with store.database.reading() as connection:
        orders = _running_on(connection, request.status.name)
    if not any(_has_news(request, order) for order in orders):
        return orders
    with store.database.writing() as connection:
        for order in _running_on(connection, request.status.name):
            if _has_news(request, order):
                records.save_progress(connection, order.id, request.progress[order.id])
        return _running_on(connection, request.status.name)


def _has_news(request: HeartbeatRequest, order: CaptureOrder) -> bool:
    (known,) = order.nodes
    return known.state not in records.FINAL_NODE_STATES and request.progress.get(order.id, known) != known


def _running_on(connection: sa.Connection, node: str) -> list[CaptureOrder]:
    """Each with that node alone in its `nodes`."""
    query = sa.select(capture_orders.c.message, order_nodes.c.progress).join_from(capture_orders, order_nodes)
    query = query.where(capture_orders.c.state == CaptureOrder.STATE_RUNNING, order_nodes.c.node == node)
    orders = []
    for row in connection.execute(query):
        orders.append(CaptureOrder.FromString(row.message))
        orders[-1].nodes.append(NodeProgress.FromString(row.progress))
    return orders
