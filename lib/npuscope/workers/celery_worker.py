"""One Celery worker, which serves one role's queue."""

import faulthandler
import json
import logging
import os
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from billiard.exceptions import TimeLimitExceeded
from celery import Celery, signals
from celery.exceptions import CPendingDeprecationWarning

from npuscope.errors import UnavailableError
from npuscope.workers.broker import HEARTBEAT_S, Broker, celery_app
from npuscope.workers.roles import Role
from npuscope.workers.tasks import Task, WorkerDiedError, failure_outcome, run_task, timeout_error

# The runner has reported the timeout by then.
_SOLO_GRACE_S = 2


@dataclass(frozen=True)
class WorkerPlan:
    # Unique to this start of the worker.
    name: str
    role: Role
    queue: str
    cpus: set[int]
    # Only these can be run, whatever a message names.
    tasks: Sequence[Task]


def run_worker(url: str, plan: WorkerPlan, on_ready: Callable[[], object]) -> int:
    """Returns the exit status. SIGTERM lets the running tasks finish."""
    app, broker = celery_app(url), Broker(url)
    for task in plan.tasks:
        _register(app, broker, plan, task)

    def report_failure(task_id: str, exception: BaseException, args: Sequence[Any], **_: object) -> None:
        timed_out = isinstance(exception, TimeLimitExceeded)
        error = timeout_error(args[1]) if timed_out else WorkerDiedError(f"the worker process was lost: {exception}")
        _persistently(lambda: broker.finish(task_id, plan.name, failure_outcome(error)))

    signals.task_failure.connect(report_failure, weak=False)
    signals.worker_ready.connect(lambda **_: on_ready(), weak=False)
    # With a receiver, Celery leaves logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    _keep_plain_text_out_of_the_log()
    most, fewest = plan.role.autoscale_bounds
    worker = app.Worker(
        hostname=plan.name,
        queues=[plan.queue],
        pool_cls=plan.role.pool,
        concurrency=plan.role.concurrency,
        autoscale=(most, fewest) if plan.role.pool == "prefork" else None,
        prefetch_multiplier=plan.role.prefetch_multiplier,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
        quiet=True,
    )
    worker.start()
    return int(worker.exitcode or 0)


def _keep_plain_text_out_of_the_log() -> None:
    logging.captureWarnings(True)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    # Celery announces its shutdown there.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _register(app: Celery, broker: Broker, plan: WorkerPlan, task: Task) -> None:
    def perform(self: Any, payload: str, timeout_s: float | None) -> None:
        task_id = self.request.id
        if not _persistently(lambda: broker.claim(task_id, plan.name, os.getpid())):
            return
        if timeout_s and plan.role.pool == "solo":
            # Celery's solo pool keeps no time limit, and a hung task would block the queue for good.
            faulthandler.dump_traceback_later(timeout_s + _SOLO_GRACE_S, exit=True)
        outcome = run_task(task.function, json.loads(payload))
        faulthandler.cancel_dump_traceback_later()
        _persistently(lambda: broker.finish(task_id, plan.name, outcome))

    app.task(name=task.name, bind=True, shared=False)(perform)


def _persistently[T](call: Callable[[], T]) -> T:
    """A runner may still be waiting, and a worker can do nothing else without the broker."""
    while True:
        try:
            return call()
        except UnavailableError:
            time.sleep(HEARTBEAT_S)
