"""NodeService's calls on capture orders."""

import logging
import secrets
import time
from datetime import UTC, datetime
from functools import partial
from itertools import chain, count

import sqlalchemy as sa

from npuscope.errors import InvalidInputError, LimitError, NotFoundError
from npuscope.rpc.limits import check_text
from npuscope.rpc.paging import select_page
from npuscope.rpc.service import Handler
from npuscope.runs.names import check_run_name
from npuscope.store.control_schema import capture_orders
from npuscope.store.schema import runs
from npuscope.store.store import Store
from npuscope.v1 import nodes_pb2 as api
from npuscope.v1.nodes_pb2 import CaptureOrder, NodeProgress
from npuscope_control.nodes.records import LONGEST_NAME_BYTES, known_nodes
from npuscope_control.orders import records

logger = logging.getLogger(__name__)

_MOST_STEPS = 1_000
_MOST_OPEN_ORDERS_OF_A_JOB = 16
_DEFAULT_TIMEOUT_NS = 15 * 60 * 10**9
_LONGEST_TIMEOUT_NS = 7 * 24 * 3600 * 10**9


def order_handlers(store: Store) -> dict[str, Handler]:
    return {
        "OrderCapture": partial(_order, store),
        "GetCaptureOrder": partial(_get, store),
        "ListCaptureOrders": partial(_list, store),
        "CancelCaptureOrder": partial(_cancel, store),
    }


def _order(store: Store, request: api.OrderCaptureRequest) -> api.OrderCaptureResponse:
    check_text("the request's identifier", request.request_id, LONGEST_NAME_BYTES)
    order = _validated(request.order)
    with store.database.writing() as connection:
        same_request = sa.select(capture_orders).where(capture_orders.c.request_id == request.request_id)
        if earlier := connection.execute(same_request).first():
            order = records.read_order(connection, earlier)
        else:
            _place(connection, order)
            records.insert_order(connection, order, request.request_id)
            logger.info("capture ordered", extra={"order": order.id, "job": order.job, "run": order.run})
    online = [each.node for each in order.nodes if each.state != NodeProgress.STATE_SILENT]
    return api.OrderCaptureResponse(run=order.run, nodes=online, order=order)


def _validated(asked: CaptureOrder) -> CaptureOrder:
    """A copy without the output fields."""
    check_text("the job's name", asked.job, LONGEST_NAME_BYTES)
    if asked.run:
        check_run_name(asked.run)
    if not 1 <= asked.step_count <= _MOST_STEPS or (asked.HasField("start_step") and asked.start_step < 1):
        raise InvalidInputError(f"a capture takes 1 to {_MOST_STEPS:,} steps, and starts at step 1 or later")
    if not 0 <= asked.timeout_ns <= _LONGEST_TIMEOUT_NS:
        raise LimitError("an order's timeout is above 0 and at most a week")
    return CaptureOrder(
        job=asked.job,
        run=asked.run,
        step_count=asked.step_count,
        start_step=asked.start_step or None,
        raw=asked.raw,
        timeout_ns=asked.timeout_ns or _DEFAULT_TIMEOUT_NS,
    )


def _place(connection: sa.Connection, order: CaptureOrder) -> None:
    """Fills in a new order's output fields, and ends the order that it replaces."""
    order.nodes.extend(_nodes_with_job(connection, order.job))
    order.run = order.run or _free_run_name(connection, order.job)
    check_run_name(order.run)
    if _has_run(connection, order.run):
        raise InvalidInputError(f"there is already a run named {order.run}")
    for replaced in records.open_orders(connection, capture_orders.c.job == order.job):
        if replaced.run == order.run:
            _replace(connection, replaced)
    ahead = records.open_orders(connection, capture_orders.c.job == order.job)
    if len(ahead) >= _MOST_OPEN_ORDERS_OF_A_JOB:
        raise LimitError(f"{order.job} has {len(ahead)} orders waiting, which is the limit")
    order.id, order.create_ns = secrets.token_hex(6), time.time_ns()
    order.state = CaptureOrder.STATE_QUEUED if ahead else CaptureOrder.STATE_RUNNING


def _replace(connection: sa.Connection, order: CaptureOrder) -> None:
    """Refused once ranks record, as the run would then get two windows."""
    if any(each.rank_count for each in order.nodes):
        raise InvalidInputError(f"order {order.id} is already recording run {order.run}; wait for it, or name another")
    order.state = CaptureOrder.STATE_CANCELLED
    records.save_order(connection, order)


def _nodes_with_job(connection: sa.Connection, name: str) -> list[NodeProgress]:
    """Silent ones too, so that the order names them."""
    nodes = known_nodes(connection)
    jobs = sorted({job.name for node in nodes if node.state == api.Node.STATE_ONLINE for job in node.status.jobs})
    holders = [node for node in nodes if any(job.name == name for job in node.status.jobs)]
    if name not in jobs:
        hint = f"they have {', '.join(jobs)}" if jobs else "a collector finds jobs through its --config-dir"
        offline = f"it was last on {', '.join(node.status.name for node in holders)}, now silent or stopped"
        raise NotFoundError(f"no online collector has a job named {name}; {offline if holders else hint}")
    return [
        NodeProgress(node=node.status.name, state=NodeProgress.STATE_PENDING)
        if node.state == api.Node.STATE_ONLINE
        else NodeProgress(node=node.status.name, state=NodeProgress.STATE_SILENT, message=records.SILENT_MESSAGE)
        for node in holders
    ]


def _free_run_name(connection: sa.Connection, job: str) -> str:
    """Two orders can come within one second."""
    stem = f"{job}-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    ordered = set(connection.scalars(sa.select(capture_orders.c.run).where(capture_orders.c.job == job)))
    names = chain([stem], (f"{stem}-{number}" for number in count(2)))
    return next(name for name in names if name not in ordered and not _has_run(connection, name))


def _has_run(connection: sa.Connection, name: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().where(runs.c.name == name))))


def _get(store: Store, request: api.GetCaptureOrderRequest) -> api.GetCaptureOrderResponse:
    check_text("the order's identifier", request.id)
    with store.database.reading() as connection:
        return api.GetCaptureOrderResponse(order=records.find_order(connection, request.id))


def _list(store: Store, request: api.ListCaptureOrdersRequest) -> api.ListCaptureOrdersResponse:
    check_text("the job's name", request.job, LONGEST_NAME_BYTES)
    is_wanted = capture_orders.c.job == request.job if request.job else sa.true()
    with store.database.reading() as connection:
        total = connection.execute(sa.select(sa.func.count()).select_from(capture_orders).where(is_wanted)).scalar_one()
        page, token = select_page(request, total, str(total))
        query = sa.select(capture_orders.c.message).where(is_wanted)
        query = query.order_by(capture_orders.c.create_ns.desc(), capture_orders.c.id).slice(page.start, page.stop)
        found = map(CaptureOrder.FromString, connection.scalars(query))
        return api.ListCaptureOrdersResponse(orders=found, next_page_token=token)


def _cancel(store: Store, request: api.CancelCaptureOrderRequest) -> api.CancelCaptureOrderResponse:
    check_text("the order's identifier", request.id)
    with store.database.writing() as connection:
        order = records.find_order(connection, request.id)
        if order.state in records.OPEN_STATES:
            order.state = CaptureOrder.STATE_CANCELLED
            records.save_order(connection, order)
    return api.CancelCaptureOrderResponse()
