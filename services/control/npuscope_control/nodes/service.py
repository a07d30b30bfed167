"""NodeService and AgentService."""

import time
from functools import partial

import sqlalchemy as sa

from npuscope.errors import InvalidInputError, LimitError
from npuscope.rpc.limits import check_text
from npuscope.rpc.paging import select_page
from npuscope.rpc.service import Handler, Service
from npuscope.store.control_schema import nodes
from npuscope.store.store import Store
from npuscope.v1 import nodes_pb2 as api
from npuscope_control.checks.records import has_open_devices
from npuscope_control.nodes.records import LONGEST_NAME_BYTES, read_node
from npuscope_control.orders.reports import exchange_progress
from npuscope_control.orders.service import order_handlers

# A report that says nothing new is written only this often, so that a large cluster does not crowd the database.
_REWRITE_AFTER_NS = 15 * 10**9
_LARGEST_STATUS_BYTES = 64 << 10


def node_services(store: Store) -> list[Service]:
    handlers: dict[str, Handler] = {"ListNodes": partial(_list, store), **order_handlers(store)}
    services = api.DESCRIPTOR.services_by_name
    return [
        Service(services["NodeService"], handlers),
        Service(services["AgentService"], {"Heartbeat": partial(_heartbeat, store)}),
    ]


def _heartbeat(store: Store, request: api.HeartbeatRequest) -> api.HeartbeatResponse:
    name, status = request.status.name, request.status.SerializeToString(deterministic=True)
    check_text("the node's name", name, LONGEST_NAME_BYTES)
    if not name:
        raise InvalidInputError("a node needs a name")
    if len(status) > _LARGEST_STATUS_BYTES:
        raise LimitError(f"a node's status is at most {_LARGEST_STATUS_BYTES:,} bytes")
    now_ns = time.time_ns()
    with store.database.reading() as connection:
        last = connection.execute(sa.select(nodes).where(nodes.c.name == name)).first()
        check_waiting = has_open_devices(connection, name)
    is_same = last and (last.status, last.stopped) == (status, request.stopping)
    if not (last and is_same and now_ns - last.last_seen_ns < _REWRITE_AFTER_NS):
        with store.database.writing() as connection:
            connection.execute(nodes.delete().where(nodes.c.name == name))
            row = {"name": name, "status": status, "stopped": request.stopping, "last_seen_ns": now_ns}
            connection.execute(nodes.insert(), row)
    return api.HeartbeatResponse(orders=exchange_progress(store, request), check_waiting=check_waiting)


def _list(store: Store, request: api.ListNodesRequest) -> api.ListNodesResponse:
    with store.database.reading() as connection:
        total = connection.execute(sa.select(sa.func.count()).select_from(nodes)).scalar_one()
        page, token = select_page(request, total)
        rows = connection.execute(sa.select(nodes).order_by(nodes.c.name).slice(page.start, page.stop))
        return api.ListNodesResponse(nodes=map(read_node, rows), next_page_token=token)
