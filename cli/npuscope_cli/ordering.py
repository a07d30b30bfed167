"""Places a capture order and follows it to its end, saying what holds it up."""

import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

import typer

from npuscope.client import Client
from npuscope.errors import UnavailableError
from npuscope.escaping import printable
from npuscope.v1 import nodes_pb2 as api
from npuscope_cli.progress import progress_bar

_POLL_S = 0.5
# The server ends the order on time, unless it is away.
_GRACE_S = 30
_MOST_NAMED_NODES = 16
_OPEN_STATES = (api.CaptureOrder.STATE_QUEUED, api.CaptureOrder.STATE_RUNNING)


def run_order(client: Client, asked: api.CaptureOrder) -> api.CaptureOrder:
    """Ctrl-C cancels the order, so that the job's next one need not wait for it."""
    placed = client.nodes.OrderCapture(api.OrderCaptureRequest(order=asked))
    try:
        _say(f"Asked {len(placed.nodes)} node{'s' * (len(placed.nodes) != 1)} for run {placed.run}.")
        if placed.order.state == api.CaptureOrder.STATE_QUEUED:
            _say(f"Order {placed.order.id} waits for an earlier order of {asked.job}.")
        return _wait(client, placed.order)
    except KeyboardInterrupt:
        client.nodes.CancelCaptureOrder(api.CancelCaptureOrderRequest(id=placed.order.id))
        raise


def describe_shortfall(order: api.CaptureOrder) -> str:
    """For an order that has ended without success."""
    if order.state == api.CaptureOrder.STATE_CANCELLED:
        return f"order {order.id} was cancelled, or replaced by another for run {order.run}"
    lacking = _list_nodes([each.node for each in order.nodes if each.state != api.NodeProgress.STATE_DELIVERED])
    lacking = lacking or "nodes that have no collector"
    outcome = f"the report lacks captures from {lacking}" if order.arrived_rank_count else "no readable capture came"
    return f"{outcome}. Late captures will still join run {order.run}"


def _wait(client: Client, order: api.CaptureOrder) -> api.CaptureOrder:
    give_up_at, said = time.monotonic() + order.timeout_ns / 1e9 + _GRACE_S, set[tuple[str, str]]()
    with progress_bar("Waiting for ranks") as progress:
        while True:
            _say_troubles(each for each in order.nodes if (each.node, each.message) not in said)
            said.update((each.node, each.message) for each in order.nodes)
            if order.state not in _OPEN_STATES:
                return order
            if time.monotonic() > give_up_at:
                raise UnavailableError(f"the parser does not answer. Late captures will still join run {order.run}")
            if expected := sum(each.rank_count for each in order.nodes):
                progress(order.arrived_rank_count, max(expected, order.arrived_rank_count))
            time.sleep(_POLL_S)
            with suppress(UnavailableError):
                order = client.nodes.GetCaptureOrder(api.GetCaptureOrderRequest(id=order.id)).order


def _say_troubles(nodes: Iterable[api.NodeProgress]) -> None:
    by_message = defaultdict(list)
    for each in nodes:
        if each.message:
            by_message[each.message].append(each.node)
    for message, names in by_message.items():
        _say(f"On {_list_nodes(names)}: {message}.")


def _list_nodes(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMED_NODES:,} more" if len(names) > _MOST_NAMED_NODES else ""
    return ", ".join(names[:_MOST_NAMED_NODES]) + rest


def _say(line: str) -> None:
    typer.echo(printable(line), err=True)
