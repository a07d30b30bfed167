"""The collector as a service: it watches, reports to the parser, and passes orders on to jobs."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version

from npuscope.client import Client
from npuscope.errors import NpuscopeError
from npuscope.rpc.background import repeating
from npuscope.rpc.service import Service
from npuscope.runs.ingesting import as_text
from npuscope.v1 import nodes_pb2 as api
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_collector.watching.ledger import Ledger
from npuscope_collector.watching.profiler_config import Jobs
from npuscope_collector.watching.watcher import Watcher

logger = logging.getLogger(__name__)

_HEARTBEAT_DEADLINE_S = 10
_LONGEST_HEARTBEAT_INTERVAL_S = 15
_FAREWELL_DEADLINE_S = 2
_VERSION = version("npuscope")


@contextmanager
def running_collector(
    client: Client, settings: CollectorSettings, ledger: Ledger, jobs: Jobs | None, check_waiting: threading.Event
) -> Iterator[Service]:
    stopping = threading.Event()
    shipper = Shipper(client, patience_s=None, bytes_per_s=settings.bytes_per_s, stopping=stopping)
    watcher = Watcher(settings, shipper, ledger)
    agent = _Agent(client, settings, watcher, jobs, check_waiting)
    handlers = {"GetStatus": lambda _: api.GetStatusResponse(status=agent.status())}
    heartbeat_interval_s = min(settings.interval_s, _LONGEST_HEARTBEAT_INTERVAL_S)
    with repeating(watcher.look_if_due, settings.interval_s), repeating(agent.report, heartbeat_interval_s):
        try:
            yield Service(api.DESCRIPTOR.services_by_name["CollectorService"], handlers)
        finally:
            stopping.set()
    with suppress(NpuscopeError):
        client.agent.Heartbeat(api.HeartbeatRequest(status=agent.status(), stopping=True), timeout=_FAREWELL_DEADLINE_S)


class _Agent:
    def __init__(
        self,
        client: Client,
        settings: CollectorSettings,
        watcher: Watcher,
        jobs: Jobs | None,
        check_waiting: threading.Event,
    ) -> None:
        self._client = client
        self._settings = settings
        self._watcher = watcher
        self._jobs = jobs
        self._check_waiting = check_waiting
        self._acted_on: dict[str, api.NodeJob] = {}

    def status(self) -> api.NodeStatus:
        return api.NodeStatus(
            name=self._settings.node,
            version=_VERSION,
            folders=map(as_text, self._settings.folders),
            jobs=[
                self._acted_on.get(name, api.NodeJob(name=name))
                for name in (self._jobs.configs() if self._jobs else ())
            ],
            devices=map(str, self._settings.devices),
            pending_count=self._watcher.pending_count,
            shipped_count=self._watcher.shipped_count,
            error=self._watcher.error,
        )

    def report(self) -> None:
        answer = self._client.agent.Heartbeat(api.HeartbeatRequest(status=self.status()), timeout=_HEARTBEAT_DEADLINE_S)
        if answer.check_waiting:
            self._check_waiting.set()
        for order in answer.orders:
            earlier = self._acted_on.get(order.job)
            if not earlier or earlier.ordered_run != order.run:
                self._act_on(order)

    def _act_on(self, order: api.CaptureOrder) -> None:
        if not (self._jobs and (config := self._jobs.configs().get(order.job))):
            return
        job = api.NodeJob(name=order.job, ordered_run=order.run)
        try:
            self._jobs.pass_on(order, config)
        except OSError as error:
            job.error = as_text(f"cannot write {config}: {error.strerror}")
            logger.error("order not passed on", extra={"job": order.job, "run": order.run, "error": job.error})
        else:
            logger.info("order passed on", extra={"job": order.job, "run": order.run})
            self._watcher.expect_captures()
        self._acted_on[order.job] = job
