"""Hands tasks to Celery workers, and watches until each has an end."""

import json
import logging
import math
import threading
import time
import uuid
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from billiard.exceptions import TimeLimitExceeded, WorkerLostError
from celery import states

from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.problems.phrases import phrase
from npuscope.workers.broker import HEARTBEAT_S, Broker, celery_app, explaining_broker_errors
from npuscope.workers.roles import Role, Roles
from npuscope.workers.tasks import CLOSED, Payload, Task, WorkerDiedError, read_outcome, timeout_error

logger = logging.getLogger(__name__)

_POLL_S = 0.05
# Celery calls every task that it does not know pending, so one that waits gets a state of its own.
_SENT = "SENT"
# A message can vanish with a broken connection, and nothing else would show it.
_LONGEST_WAIT_S = 600
# Time for a worker to report a timeout itself.
_TIMEOUT_GRACE_S = 1


@dataclass
class _Sent:
    queue: str
    timeout_s: float | None
    future: Future[Any] = field(default_factory=Future)
    sent_at: float = field(default_factory=time.monotonic)
    # When it was first seen running.
    started_at: float | None = None
    # The workers that may have reserved it.
    workers: set[str] = field(default_factory=set)


class CeleryRunner:
    def __init__(self, url: str, roles: Roles) -> None:
        self._roles = roles
        self._broker = Broker(url)
        self._app = celery_app(url)
        self._lock = threading.Lock()
        self._sent: dict[str, _Sent] = {}
        # Each live worker's queue, as of `_checked_at`.
        self._live_workers: dict[str, str] = {}
        self._checked_at = 0.0
        # What was last logged about each queue.
        self._obstacles: dict[str, str | None] = {}
        self._closing = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def submit(self, task: Task, payload: Payload, *, timeout_s: float | None = None) -> Future[Any]:
        sent, task_id = _Sent(self._roles[task.role.name].queue_name(), timeout_s), uuid.uuid4().hex
        sent.future.set_running_or_notify_cancel()
        try:
            with self._lock, explaining_broker_errors():
                if self._closing.is_set():
                    raise UnavailableError(CLOSED)
                # This fails at once if the broker is away, where Celery would go on trying.
                sent.workers = {each.name for each in self._broker.live_workers() if each.queue == sent.queue}
                self._app.backend.store_result(task_id, None, _SENT)
                time_limit = math.ceil(timeout_s) if timeout_s else None
                arguments = [json.dumps(payload), timeout_s]
                self._app.send_task(task.name, arguments, task_id=task_id, queue=sent.queue, time_limit=time_limit)
                self._sent[task_id] = sent
        except UnavailableError as error:
            sent.future.set_exception(error)
        return sent.future

    def capacity(self, role: Role) -> int:
        """0 while the broker cannot be reached."""
        queue = self._roles[role.name].queue_name()
        try:
            capacity = sum(worker.capacity for worker in self._broker.live_workers() if worker.queue == queue)
            obstacle = None if capacity else f"none is running; start one with npuscope worker {role.name}"
        except UnavailableError as error:
            capacity, obstacle = 0, str(error)
        if obstacle and obstacle != self._obstacles.get(queue):
            logger.warning("no worker", extra={"queue": queue, "error": obstacle})
        self._obstacles[queue] = obstacle
        return capacity

    def close(self) -> None:
        self._closing.set()
        self._watcher.join()
        self._fail_all(UnavailableError(CLOSED))
        self._app.close()
        self._broker.close()

    def _watch(self) -> None:
        while not self._closing.wait(_POLL_S):
            try:
                with explaining_broker_errors():
                    self._look_at_each()
            except UnavailableError as error:
                self._fail_all(error)

    def _look_at_each(self) -> None:
        with self._lock:
            watched = dict(self._sent)
        if watched and time.monotonic() - self._checked_at > HEARTBEAT_S:
            self._checked_at = time.monotonic()
            self._live_workers = {worker.name: worker.queue for worker in self._broker.live_workers()}
        for task_id, sent in watched.items():
            state = self._app.backend.get_task_meta(task_id, cache=False)
            try:
                if state["status"] == states.SUCCESS:
                    sent.future.set_result(read_outcome(state["result"]))
                elif state["status"] == states.STARTED:
                    self._check_running(sent, state["result"]["hostname"])
                elif state["status"] == _SENT:
                    self._check_waiting(sent)
                else:
                    raise _failure(state, sent)
            except NpuscopeError as error:
                sent.future.set_exception(error)
            if sent.future.done():
                del self._sent[task_id]
                with suppress(UnavailableError), explaining_broker_errors():
                    self._app.backend.forget(task_id)

    def _check_waiting(self, sent: _Sent) -> None:
        if self._checked_at > sent.sent_at:
            if not sent.workers.issubset(self._live_workers):
                raise UnavailableError("a worker that may have reserved the task is gone")
            sent.workers = {name for name, queue in self._live_workers.items() if queue == sent.queue}
        if time.monotonic() > sent.sent_at + _LONGEST_WAIT_S:
            raise UnavailableError("no worker has taken the task")

    def _check_running(self, sent: _Sent, worker: str) -> None:
        now = time.monotonic()
        sent.started_at = sent.started_at or now
        if sent.timeout_s and now > sent.started_at + sent.timeout_s + _TIMEOUT_GRACE_S:
            raise timeout_error(sent.timeout_s)
        # The list of workers says nothing of one that came after it was read.
        if worker not in self._live_workers and self._checked_at > sent.started_at + 2 * HEARTBEAT_S:
            raise WorkerDiedError(phrase("worker_silent", name=worker))

    def _fail_all(self, error: UnavailableError) -> None:
        with self._lock:
            failed, self._sent = self._sent, {}
        for sent in failed.values():
            sent.future.set_exception(error)


def _failure(state: dict[str, Any], sent: _Sent) -> NpuscopeError:
    """A task's own errors come as its result, so these are Celery's."""
    if state["status"] != states.FAILURE:
        return UnavailableError("the broker lost the task")
    if isinstance(state["result"], TimeLimitExceeded):
        return timeout_error(sent.timeout_s or 0)
    if isinstance(state["result"], WorkerLostError):
        return WorkerDiedError(phrase("worker_lost", reason=str(state["result"])))
    return UnavailableError(f"the worker cannot run the task: {state['result']!r}")
