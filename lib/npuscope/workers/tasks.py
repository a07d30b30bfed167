"""A task is a plain function from a JSON object to a JSON value. Every runner calls it through `run_task`."""

import errno
import json
import logging
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from npuscope.errors import InvalidInputError, LimitError, NotFoundError, NpuscopeError, UnavailableError
from npuscope.problems.phrases import phrase
from npuscope.workers.roles import Role

logger = logging.getLogger(__name__)

Payload = dict[str, Any]
CLOSED = "the workers are shutting down"


class TaskError(NpuscopeError):
    """The task ran and gave no result."""


class WorkerDiedError(TaskError):
    """The task's process ended under it, by the task's fault or another's."""


class TaskTimeoutError(TaskError):
    """The task passed its time limit, and its process was killed."""


def timeout_error(timeout_s: float) -> TaskTimeoutError:
    return TaskTimeoutError(phrase("task_timed_out", limit=timeout_s))


_KEPT_ERRORS = {kind.__name__: kind for kind in (LimitError, InvalidInputError, NotFoundError, UnavailableError)}
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


@dataclass(frozen=True)
class Task:
    """`npuscope worker` serves those that a module of a service lists in a tuple named `TASKS`.

    A task may run twice, so it must be safe to repeat. Payloads carry no secrets: a task opens the store
    with `worker_settings`, which checks that it is the one that the payload names.
    """

    role: Role
    # At the top level of its module.
    function: Callable[[Payload], Any]

    @property
    def name(self) -> str:
        return f"{self.function.__module__}:{self.function.__name__}"


def run_named_task(task_name: str, payload: Payload) -> str:
    """Only for names from this process's parent; a name from a broker is looked up among the declared tasks."""
    return run_task(pkgutil.resolve_name(task_name), payload)


def run_task(function: Callable[[Payload], Any], payload: Payload) -> str:
    """The outcome as JSON text, for `read_outcome`."""
    try:
        return json.dumps({"result": function(payload)})
    except NpuscopeError as error:
        return _failure_outcome(error)
    except Exception as error:
        if isinstance(error, OSError) and error.errno in _DISK_FULL:
            return _failure_outcome(UnavailableError("the worker's disk is full"))
        logger.exception("the task %s failed", function.__name__)
        return _failure_outcome(TaskError(f"{type(error).__name__}: {error}"))


def _failure_outcome(error: NpuscopeError) -> str:
    kind = next((name for name, kept in _KEPT_ERRORS.items() if isinstance(error, kept)), None)
    return json.dumps({"error": str(error), "kind": kind})


def read_outcome(text: str | bytes) -> Any:
    """The task's result. Raises the error of `npuscope.errors` that the task raised, or else `TaskError`."""
    outcome = json.loads(text)
    if "error" in outcome:
        raise _KEPT_ERRORS.get(outcome["kind"], TaskError)(outcome["error"])
    return outcome["result"]
