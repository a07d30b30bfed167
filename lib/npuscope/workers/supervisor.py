"""Runs a Celery worker for each role, and sends their heartbeats, which a busy or hung worker could not."""

import logging
import multiprocessing
import multiprocessing.connection
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.workers.broker import HEARTBEAT_S, Broker, LiveWorker
from npuscope.workers.celery_worker import WorkerPlan, run_worker
from npuscope.workers.process import describe_exit, pin_to
from npuscope.workers.roles import Role
from npuscope.workers.tasks import Task
from npuscope_probe.processes import die_with_parent

logger = logging.getLogger(__name__)

# As in Celery itself: the children share the memory of what has been imported.
_PROCESSES = multiprocessing.get_context("fork")
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)


@dataclass
class _Child:
    plan: WorkerPlan
    process: multiprocessing.process.BaseProcess
    is_ready: Callable[[], bool]


def plan_worker(role: Role, tasks: Sequence[Task], node: str | None = None, device: int | None = None) -> WorkerPlan:
    return WorkerPlan(
        name=f"{role.name}-{secrets.token_hex(4)}@{socket.gethostname()}",
        role=role,
        queue=role.queue_name(node, device),
        cpus=role.pinned_cpus(device),
        tasks=[task for task in tasks if task.role.name == role.name],
    )


def supervise(url: str, plans: Sequence[WorkerPlan], ready_file: Path | None = None) -> None:
    """Runs until SIGTERM or SIGINT, or until a worker ends. `ready_file` exists while all can take tasks."""
    with closing(Broker(url)) as broker:
        _Supervisor(broker, [_start(url, plan) for plan in plans], ready_file).run()


class _Supervisor:
    def __init__(self, broker: Broker, children: list[_Child], ready_file: Path | None) -> None:
        self._broker = broker
        self._children = children
        self._ready_file = ready_file
        self._stopping = False
        self._state: str | None = None

    def run(self) -> None:
        for number in _STOP_SIGNALS:
            signal.signal(number, lambda *_: self._stop())
        failure = None
        while self._children:
            self._beat()
            multiprocessing.connection.wait([child.process.sentinel for child in self._children], HEARTBEAT_S)
            for child in [child for child in self._children if child.process.exitcode is not None]:
                self._children.remove(child)
                with suppress(UnavailableError):
                    self._broker.retire(child.plan.name)
                if not self._stopping:
                    failure = f"the {child.plan.role.name} worker {describe_exit(child.process.exitcode or 0)}"
                    self._stop()
        self._announce("stopped")
        if failure:
            raise NpuscopeError(failure)

    def _stop(self) -> None:
        """Running tasks finish, unless this is the second request."""
        for child in self._children:
            child.process.kill() if self._stopping else child.process.terminate()
        self._stopping = True

    def _beat(self) -> None:
        all_ready = all(child.is_ready() for child in self._children)
        try:
            for child in self._children:
                capacity = child.plan.role.most_processes if all_ready and not self._stopping else 0
                self._broker.beat(LiveWorker(child.plan.name, child.plan.queue, capacity))
        except UnavailableError as error:
            self._announce(str(error), logging.WARNING)
        else:
            self._announce("stopping" if self._stopping else "ready" if all_ready else "starting")

    def _announce(self, state: str, level: int = logging.INFO) -> None:
        if state == self._state:
            return
        self._state = state
        logger.log(level, state, extra={"queues": [child.plan.queue for child in self._children]})
        if self._ready_file and state == "ready":
            self._ready_file.touch()
        elif self._ready_file:
            self._ready_file.unlink(missing_ok=True)


def _start(url: str, plan: WorkerPlan) -> _Child:
    ready, parent = _PROCESSES.RawValue("b", 0), os.getpid()

    def work() -> None:
        die_with_parent(parent)
        # Ctrl-C is for the supervisor.
        os.setsid()
        pin_to(plan.cpus)
        sys.exit(run_worker(url, plan, on_ready=lambda: setattr(ready, "value", 1)))

    process = _PROCESSES.Process(target=work, name=plan.name)
    process.start()
    return _Child(plan, process, lambda: bool(ready.value))
