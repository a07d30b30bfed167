"""The control services, and the work that goes on behind them. They are served in the parser's process."""

from collections.abc import Iterator
from contextlib import contextmanager

from npuscope.rpc.service import Service
from npuscope.store.store import Store
from npuscope.workers.runner import Runner
from npuscope_control.checks.service import running_checks
from npuscope_control.nodes.service import known_nodes, node_services


@contextmanager
def running_control(store: Store, runner: Runner, lease_s: float) -> Iterator[list[Service]]:
    with running_checks(store, runner, lease_s, known_nodes) as checks:
        yield [*node_services(store), *checks]
