"""The control services, and the work that goes on behind them. They are served in the parser's process."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from npuscope.rpc.background import repeating
from npuscope.rpc.service import Service
from npuscope.store.store import Store
from npuscope.workers.runner import Runner
from npuscope_control.checks.service import running_checks
from npuscope_control.nodes.records import forget_old_nodes, known_nodes
from npuscope_control.nodes.service import node_services
from npuscope_control.orders.records import forget_old_orders
from npuscope_control.orders.tracker import Tracker

_TRACK_ORDERS_EVERY_S = 0.5
_FORGET_EVERY_S = 3600


@contextmanager
def running_control(store: Store, runner: Runner, lease_s: float) -> Iterator[list[Service]]:
    with (
        running_checks(store, runner, lease_s, known_nodes) as checks,
        repeating(Tracker(store).advance, _TRACK_ORDERS_EVERY_S),
        repeating(partial(_forget_old, store), _FORGET_EVERY_S),
    ):
        yield [*node_services(store), *checks]


def _forget_old(store: Store) -> None:
    with store.database.writing() as connection:
        forget_old_nodes(connection)
        forget_old_orders(connection)
