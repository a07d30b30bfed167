"""NodeService and AgentService."""

import logging
import time
from datetime import UTC, datetime
from functools import partial
from typing import Any

import sqlalchemy as sa

from npuscope.errors import InvalidInputError, LimitError, NotFoundError
from npuscope.rpc.limits import check_text
from npuscope.rpc.paging import select_page
from npuscope.rpc.service import Handler, Service
from npuscope.runs.names import check_run_name
from npuscope.store.control_schema import capture_orders, nodes
from npuscope.store.schema import runs
from npuscope.store.store import Store
from npuscope.v1 import nodes_pb2 as api
from npuscope_control.checks.records import has_open_devices

logger = logging.getLogger(__name__)

_SILENT_AFTER_NS = 60 * 10**9
_ORDER_LASTS_NS = 60 * 10**9
# A report that says nothing new is written only this often, so that a large cluster does not crowd the database.
_REWRITE_AFTER_NS = 15 * 10**9
_MOST_STEPS = 1_000
_LARGEST_STATUS_BYTES = 64 << 10
_LONGEST_NAME_BYTES = 200


def node_services(store: Store) -> list[Service]:
    handlers: dict[str, Handler] = {"ListNodes": partial(_list, store), "OrderCapture": partial(_order, store)}
    services = api.DESCRIPTOR.services_by_name
    return [
        Service(services["NodeService"], handlers),
        Service(services["AgentService"], {"Heartbeat": partial(_heartbeat, store)}),
    ]


def _heartbeat(store: Store, request: api.HeartbeatRequest) -> api.HeartbeatResponse:
    name, status = request.status.name, request.status.SerializeToString(deterministic=True)
    check_text("the node's name", name, _LONGEST_NAME_BYTES)
    if not name:
        raise InvalidInputError("a node needs a name")
    if len(status) > _LARGEST_STATUS_BYTES:
        raise LimitError(f"a node's status is at most {_LARGEST_STATUS_BYTES:,} bytes")
    now_ns = time.time_ns()
    with store.database.reading() as connection:
        last = connection.execute(sa.select(nodes).where(nodes.c.name == name)).first()
        standing = connection.execute(sa.select(capture_orders).where(capture_orders.c.expires_ns > now_ns)).all()
        check_waiting = has_open_devices(connection, name)
    is_same = last and (last.status, last.stopped) == (status, request.stopping)
    if not (last and is_same and now_ns - last.last_seen_ns < _REWRITE_AFTER_NS):
        with store.database.writing() as connection:
            connection.execute(nodes.delete().where(nodes.c.name == name))
            row = {"name": name, "status": status, "stopped": request.stopping, "last_seen_ns": now_ns}
            connection.execute(nodes.insert(), row)
    jobs = {job.name for job in request.status.jobs}
    orders = [api.CaptureOrder.FromString(order.message) for order in standing if order.job in jobs]
    return api.HeartbeatResponse(orders=orders, check_waiting=check_waiting)


def known_nodes(connection: sa.Connection) -> list[api.Node]:
    return list(map(_describe, connection.execute(sa.select(nodes).order_by(nodes.c.name))))


def _list(store: Store, request: api.ListNodesRequest) -> api.ListNodesResponse:
    with store.database.reading() as connection:
        total = connection.execute(sa.select(sa.func.count()).select_from(nodes)).scalar_one()
        page, token = select_page(request, total)
        rows = connection.execute(sa.select(nodes).order_by(nodes.c.name).slice(page.start, page.stop))
        return api.ListNodesResponse(nodes=map(_describe, rows), next_page_token=token)


def _describe(row: sa.Row[Any]) -> api.Node:
    is_silent = time.time_ns() - row.last_seen_ns > _SILENT_AFTER_NS
    state = api.Node.STATE_STOPPED if row.stopped else api.Node.STATE_SILENT if is_silent else api.Node.STATE_ONLINE
    return api.Node(status=api.NodeStatus.FromString(row.status), state=state, last_seen_ns=row.last_seen_ns)


def _order(store: Store, request: api.OrderCaptureRequest) -> api.OrderCaptureResponse:
    order = request.order
    check_text("the job's name", order.job, _LONGEST_NAME_BYTES)
    if not 1 <= order.step_count <= _MOST_STEPS or (order.HasField("start_step") and order.start_step < 1):
        raise InvalidInputError(f"a capture takes 1 to {_MOST_STEPS:,} steps, and starts at step 1 or later")
    order.run = order.run or f"{order.job}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    check_run_name(order.run)
    with store.database.writing() as connection:
        holders = _nodes_with_job(connection, order.job)
        if connection.scalar(sa.select(sa.exists().where(runs.c.name == order.run))):
            raise InvalidInputError(f"there is already a run named {order.run}")
        connection.execute(capture_orders.delete().where(capture_orders.c.job == order.job))
        row = {"job": order.job, "message": order.SerializeToString(), "expires_ns": time.time_ns() + _ORDER_LASTS_NS}
        connection.execute(capture_orders.insert(), row)
    logger.info("capture ordered", extra={"job": order.job, "run": order.run, "node_count": len(holders)})
    return api.OrderCaptureResponse(run=order.run, nodes=holders)


def _nodes_with_job(connection: sa.Connection, name: str) -> list[str]:
    online = [node.status for node in known_nodes(connection) if node.state == api.Node.STATE_ONLINE]
    if holders := [status.name for status in online if any(job.name == name for job in status.jobs)]:
        return holders
    jobs = sorted({job.name for status in online for job in status.jobs})
    hint = f"they have {', '.join(jobs)}" if jobs else "a collector finds jobs through its --config-dir"
    raise NotFoundError(f"no online collector has a job named {name}; {hint}")
