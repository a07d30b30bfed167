"""Runs tasks in the caller's own thread, for programs that want no child process. A crash then ends the program."""

import json
from concurrent.futures import Future
from typing import Any

from npuscope.errors import NpuscopeError
from npuscope.workers.roles import Role
from npuscope.workers.tasks import Payload, Task, read_outcome, run_named_task


class InProcessRunner:
    def submit(self, task: Task, payload: Payload, *, timeout_s: float | None = None) -> Future[Any]:
        """Returns when the task has ended. It keeps no time limit."""
        ended: Future[Any] = Future()
        try:
            ended.set_result(read_outcome(run_named_task(task.name, json.loads(json.dumps(payload)))))
        except NpuscopeError as error:
            ended.set_exception(error)
        return ended

    def capacity(self, role: Role) -> int:
        return 1

    def close(self) -> None:
        pass
