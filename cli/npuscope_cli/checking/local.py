"""A check on one machine: the parser's and the collector's own code, in this process."""

import socket
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from npuscope.check.names import DeviceName
from npuscope.client import Client
from npuscope.v1.nodes_pb2 import Node, NodeStatus
from npuscope.workers.embedded import EmbeddedRunner
from npuscope.workers.runner import configured_roles
from npuscope_cli.mesh import open_store
from npuscope_collector.checking.checker import CheckerSettings, running_checker
from npuscope_collector.checking.device_worker import DeviceWorker, copy_probe
from npuscope_control.checks.service import running_checks
from npuscope_parser.receiving.settings import ParserSettings


@contextmanager
def local_checks(
    data_dir: Path | None, devices: Sequence[DeviceName], python: str
) -> Iterator[tuple[Client, threading.Event]]:
    """Yields a client, and an event to set once a check has been started."""
    node = Node(status=NodeStatus(name=local_node(), devices=map(str, devices)), state=Node.STATE_ONLINE)
    roles, started = configured_roles(), threading.Event()
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(data_dir, must_exist=not devices)))
        runner = stack.enter_context(closing(EmbeddedRunner(roles, store.settings.worker_environment())))
        services = stack.enter_context(running_checks(store, runner, ParserSettings().lease_s, lambda _: [node]))
        client = Client.in_process(services)
        settings = CheckerSettings(local_node(), devices, None, store.settings.data_dir, roles, python)
        stack.enter_context(running_checker(client, settings, started))
        yield client, started


def count_npus(python: str) -> int:
    with TemporaryDirectory() as folder:
        copy_probe(Path(folder))
        with closing(DeviceWorker(python, Path(folder))) as worker:
            return worker.load("npu") or 0


def local_node() -> str:
    return socket.gethostname()
