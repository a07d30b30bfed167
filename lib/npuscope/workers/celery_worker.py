"""One Celery worker, which serves one role's queue."""

import faulthandler
import json
import logging
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from celery import Celery, signals
from celery.exceptions import CPendingDeprecationWarning

from npuscope.workers.broker import celery_app
from npuscope.workers.roles import Role
from npuscope.workers.tasks import Task, run_task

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
    app = celery_app(url)
    # Celery would reserve a second task for each process, and keep it from idle workers.
    app.conf.worker_disable_prefetch = plan.role.prefetch_multiplier == 1 and plan.role.pool == "prefork"
    for task in plan.tasks:
        _register(app, plan, task)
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
    # It would log each result.
    logging.getLogger("celery.app.trace").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=CPendingDeprecationWarning)
    # Celery announces its shutdown there.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _register(app: Celery, plan: WorkerPlan, task: Task) -> None:
    def perform(payload: str, timeout_s: float | None) -> str:
        if timeout_s and plan.role.pool == "solo":
            # Celery's solo pool keeps no time limit, and a hung task would block the queue for good.
            faulthandler.dump_traceback_later(timeout_s + _SOLO_GRACE_S, exit=True)
        outcome = run_task(task.function, json.loads(payload))
        faulthandler.cancel_dump_traceback_later()
        return outcome

    app.task(name=task.name, shared=False)(perform)
