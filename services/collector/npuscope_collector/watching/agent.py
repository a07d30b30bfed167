"""The collector as a service: it watches, reports to the parser, and passes orders on to jobs."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version

from npuscope.client import Client
from npuscope.errors import NpuscopeError
from npuscope.escaping import as_text
from npuscope.rpc.background import repeating
from npuscope.rpc.service import Service
from npuscope.v1 import nodes_pb2 as api
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_collector.watching.ledger import Ledger
from npuscope_collector.watching.orders import Orders
from npuscope_collector.watching.profiler_config import Jobs
from npuscope_collector.watching.watcher import Watcher

_HEARTBEAT_DEADLINE_S = 10
_LONGEST_HEARTBEAT_INTERVAL_S = 15
_FAREWELL_DEADLINE_S = 2
# How long a stage of an order may take before a reason is offered.
_PATIENCE_HEARTBEATS = 5
_VERSION = version("npuscope")


@contextmanager
def running_collector(
    client: Client, settings: CollectorSettings, ledger: Ledger, jobs: Jobs | None, check_waiting: threading.Event
) -> Iterator[Service]:
    stopping = threading.Event()
    shipper = Shipper(client, patience_s=None, bytes_per_s=settings.bytes_per_s, stopping=stopping)
    watcher = Watcher(settings, shipper, ledger)
    heartbeat_interval_s = min(settings.interval_s, _LONGEST_HEARTBEAT_INTERVAL_S)
    orders = Orders(jobs, settings.folders[0], _PATIENCE_HEARTBEATS * heartbeat_interval_s) if jobs else None
    agent = _Agent(client, settings, watcher, orders, check_waiting)
    handlers = {"GetStatus": lambda _: api.GetStatusResponse(status=agent.status())}
    with repeating(watcher.look_if_due, settings.interval_s), repeating(agent.report, heartbeat_interval_s):
        try:
            yield Service(api.DESCRIPTOR.services_by_name["CollectorService"], handlers)
        finally:
            stopping.set()
    agent.leave()


class _Agent:
    def __init__(
        self,
        client: Client,
        settings: CollectorSettings,
        watcher: Watcher,
        orders: Orders | None,
        check_waiting: threading.Event,
    ) -> None:
        self._client = client
        self._settings = settings
        self._watcher = watcher
        self._orders = orders
        self._check_waiting = check_waiting

    def status(self) -> api.NodeStatus:
        return api.NodeStatus(
            name=self._settings.node,
            version=_VERSION,
            folders=map(as_text, self._settings.folders),
            jobs=self._orders.jobs() if self._orders else (),
            devices=map(str, self._settings.devices),
            pending_count=self._watcher.pending_count,
            shipped_count=self._watcher.shipped_count,
            error=self._watcher.error,
        )

    def report(self) -> None:
        if self._orders:
            self._orders.look()
        try:
            answer = self._heartbeat(_HEARTBEAT_DEADLINE_S)
        except NpuscopeError:
            if self._orders:
                self._orders.drop_lapsed()
            raise
        if answer.check_waiting:
            self._check_waiting.set()
        if self._orders and self._orders.follow(answer.orders):
            self._watcher.expect_captures()

    def leave(self) -> None:
        """It may never come back, so it leaves no order in a job's config."""
        if self._orders:
            self._orders.restore_configs()
        with suppress(NpuscopeError):
            self._heartbeat(_FAREWELL_DEADLINE_S, stopping=True)

    def _heartbeat(self, deadline_s: float, *, stopping: bool = False) -> api.HeartbeatResponse:
        progress = self._orders.progress() if self._orders else {}
        request = api.HeartbeatRequest(status=self.status(), progress=progress, stopping=stopping)
        return self._client.agent.Heartbeat(request, timeout=deadline_s)
