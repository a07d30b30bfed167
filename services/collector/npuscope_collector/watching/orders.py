"""Carries out the capture orders for a node's jobs. The server holds their progress, so a restart loses none."""

import logging
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from npuscope.escaping import as_text
from npuscope.v1.nodes_pb2 import CaptureOrder, NodeJob, NodeProgress
from npuscope_collector.watching.job_logs import JobLogs, read_job_logs
from npuscope_collector.watching.order_progress import Evidence, advice, fail, update_progress
from npuscope_collector.watching.profiler_config import Jobs, has_config, pass_on, put_back

logger = logging.getLogger(__name__)

_UNDER_WAY = (
    NodeProgress.STATE_PASSED_ON,
    NodeProgress.STATE_ACCEPTED,
    NodeProgress.STATE_RECORDING,
    NodeProgress.STATE_RECORDED,
)
_ENDED = JobLogs([], [], has_ended=True, surely_runs=False)


@dataclass
class _Standing:
    order: CaptureOrder
    progress: NodeProgress
    stage_since: float = field(default_factory=time.monotonic)


class Orders:
    """`patience_s` is how long a stage may take before a reason is offered, and how long an ended job is left alone."""

    def __init__(self, jobs: Jobs, watched_folder: Path, patience_s: float) -> None:
        self._jobs = jobs
        self._watched_folder = watched_folder
        self._patience_s = patience_s
        # All by job.
        self._standing: dict[str, _Standing] = {}
        self._latest: dict[str, _Standing] = {}
        self._ended_until: dict[str, float] = {}
        self._running: dict[str, JobLogs] = {}

    def jobs(self) -> list[NodeJob]:
        """As of the last look."""
        return [self._describe(name, logs) for name, logs in self._running.items()]

    def progress(self) -> dict[str, NodeProgress]:
        """By order, as of the last look."""
        return {each.order.id: each.progress for each in self._standing.values()}

    def look(self) -> None:
        """Finds the running jobs, and how far each order has come."""
        logs = {name: self._read_logs(name, folder) for name, folder in self._jobs.folders().items()}
        self._running = {name: own for name, own in logs.items() if not own.has_ended}
        self._latest = {name: each for name, each in self._latest.items() if name in self._running}
        for name, each in self._standing.items():
            if (stage := each.progress.state) in _UNDER_WAY:
                waited_s = time.monotonic() - each.stage_since
                evidence = Evidence(logs.get(name, _ENDED), self._watched_folder / name, waited_s, self._patience_s)
                update_progress(each.order, each.progress, evidence)
                each.stage_since = each.stage_since if each.progress.state == stage else time.monotonic()

    def follow(self, orders: Sequence[CaptureOrder]) -> bool:
        """Takes up the server's running orders, and undoes every other. Returns whether any of them is new."""
        known = {each.order.id: each for each in self._standing.values()}
        self._standing = {order.job: known.get(order.id) or _Standing(order, order.nodes[0]) for order in orders}
        self._latest |= self._standing
        self.restore_configs({order.id for order in orders})
        for each in self._standing.values():
            if each.progress.state == NodeProgress.STATE_PENDING:
                self._pass_on(each)
        return any(order.id not in known for order in orders)

    def drop_lapsed(self) -> None:
        """For when the server cannot say which orders still run."""
        orders = [each.order for each in self._standing.values()]
        self.follow([order for order in orders if time.time_ns() < order.create_ns + order.timeout_ns])

    def restore_configs(self, except_for: Collection[str] = ()) -> None:
        for name, folder in self._jobs.folders().items():
            try:
                with suppress(BlockingIOError):
                    put_back(folder, except_for.__contains__)
            except OSError as error:
                logger.error("config not restored", extra={"job": name, "error": str(error)})

    def _read_logs(self, name: str, folder: Path) -> JobLogs:
        """Folders of ended jobs pile up, so they are read less often."""
        if time.monotonic() < self._ended_until.get(name, 0):
            return _ENDED
        logs = read_job_logs(folder)
        if logs.has_ended:
            self._ended_until[name] = time.monotonic() + self._patience_s
        return logs if logs.ranks or logs.has_ended or has_config(folder) else _ENDED

    def _pass_on(self, standing: _Standing) -> None:
        order, progress = standing.order, standing.progress
        if not (order.job in self._running and (folder := self._jobs.folders().get(order.job))):
            fail(progress, NodeProgress.TROUBLE_JOB_ENDED)
        elif self._shares_memory(self._running[order.job]):
            fail(progress, NodeProgress.TROUBLE_SHARED_MEMORY)
        else:
            try:
                progress.passed_on_ns = pass_on(order, folder, self._jobs.capture_dir / order.job)
            except BlockingIOError:
                return
            except OSError as error:
                message = as_text(f"cannot replace profiler_config.json in {folder}: {error.strerror}")
                fail(progress, NodeProgress.TROUBLE_CONFIG_UNWRITABLE, message)
            else:
                progress.state, standing.stage_since = NodeProgress.STATE_PASSED_ON, time.monotonic()
        fields = {"order": order.id, "job": order.job, "run": order.run}
        if progress.trouble:
            logger.error("order not passed on", extra=fields | {"error": progress.message})
        else:
            logger.info("order passed on", extra=fields)

    def _shares_memory(self, logs: JobLogs) -> bool:
        """A job without a monitor obeys that of the job beside it, so neither can be profiled alone."""
        beside = [other for other in self._running.values() if other.surely_runs and other.hosts & logs.hosts]
        return any(each.lacks_monitor for each in (logs, *beside))

    def _describe(self, name: str, logs: JobLogs) -> NodeJob:
        job = NodeJob(name=name)
        if latest := self._latest.get(name):
            job.ordered_run = latest.order.run
            job.error = latest.progress.message if latest.progress.state == NodeProgress.STATE_FAILED else ""
        if logs.lacks_monitor:
            job.error = advice(NodeProgress.TROUBLE_SHARED_MEMORY)
        return job
