"""Capture orders in the database."""

import logging
import time
from typing import Any

import sqlalchemy as sa

from npuscope.errors import NotFoundError
from npuscope.store.control_schema import capture_orders, order_nodes
from npuscope.v1.nodes_pb2 import CaptureOrder, NodeProgress

logger = logging.getLogger(__name__)

OPEN_STATES = (CaptureOrder.STATE_QUEUED, CaptureOrder.STATE_RUNNING)
FINAL_NODE_STATES = (NodeProgress.STATE_DELIVERED, NodeProgress.STATE_FAILED, NodeProgress.STATE_SILENT)
SILENT_MESSAGE = "its collector is silent or has stopped, so the node or the collector may be down"
_KEEP_NS = 7 * 24 * 3600 * 10**9


def insert_order(connection: sa.Connection, order: CaptureOrder, request_id: str) -> None:
    row = {"id": order.id, "request_id": request_id or None, "job": order.job, "run": order.run}
    times = {"create_ns": order.create_ns, "expires_ns": order.create_ns + order.timeout_ns + _KEEP_NS}
    connection.execute(capture_orders.insert(), row | times | _changing_columns(order))
    rows = [{"order_id": order.id, "node": each.node, "progress": each.SerializeToString()} for each in order.nodes]
    connection.execute(order_nodes.insert(), rows)


def find_order(connection: sa.Connection, order_id: str) -> CaptureOrder:
    if row := connection.execute(sa.select(capture_orders).where(capture_orders.c.id == order_id)).first():
        return read_order(connection, row)
    raise NotFoundError(f"there is no capture order {order_id}")


def read_order(connection: sa.Connection, row: sa.Row[Any]) -> CaptureOrder:
    order = CaptureOrder.FromString(row.message)
    query = sa.select(order_nodes.c.progress).where(order_nodes.c.order_id == row.id).order_by(order_nodes.c.node)
    order.nodes.extend(map(NodeProgress.FromString, connection.scalars(query)))
    return order


def open_orders(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> list[CaptureOrder]:
    """The oldest first."""
    query = sa.select(capture_orders).where(capture_orders.c.state.in_(OPEN_STATES), *conditions)
    rows = connection.execute(query.order_by(capture_orders.c.create_ns, capture_orders.c.id)).all()
    return [read_order(connection, row) for row in rows]


def save_order(connection: sa.Connection, order: CaptureOrder) -> None:
    """All but its nodes, each of which `save_progress` saves."""
    if order.state not in OPEN_STATES:
        order.end_ns = time.time_ns()
        logger.info("order ended", extra={"order": order.id, "state": CaptureOrder.State.Name(order.state)})
    connection.execute(capture_orders.update().where(capture_orders.c.id == order.id).values(_changing_columns(order)))


def save_progress(connection: sa.Connection, order_id: str, progress: NodeProgress) -> None:
    own = order_nodes.update().where(order_nodes.c.order_id == order_id, order_nodes.c.node == progress.node)
    connection.execute(own.values(progress=progress.SerializeToString()))


def forget_old_orders(connection: sa.Connection) -> None:
    connection.execute(capture_orders.delete().where(capture_orders.c.expires_ns < time.time_ns()))


def _changing_columns(order: CaptureOrder) -> dict[str, Any]:
    without_nodes = CaptureOrder()
    without_nodes.CopyFrom(order)
    without_nodes.ClearField("nodes")
    awaited_until_ns = order.end_ns or order.create_ns + order.timeout_ns
    return {"state": order.state, "message": without_nodes.SerializeToString(), "awaited_until_ns": awaited_until_ns}
