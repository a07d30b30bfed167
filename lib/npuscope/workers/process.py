"""One worker process: the parent's handle on it, and, run as a module, the process itself."""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection

from npuscope.errors import UnavailableError
from npuscope.workers.tasks import Payload, WorkerDiedError, import_function, run_task, timeout_error

_PR_SET_PDEATHSIG = 1
_STANDARD_ERROR = 2


class WorkerProcess:
    """Linux ends the process with the thread that made this, so that thread must stay."""

    def __init__(self, environment: Mapping[str, str], cpus: set[int]) -> None:
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, *map(str, (theirs.fileno(), os.getpid(), *cpus))],
                    env={**os.environ, **environment, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
                    stdin=subprocess.DEVNULL,
                    stdout=_STANDARD_ERROR,
                    pass_fds=[theirs.fileno()],
                    # Ctrl-C is for the parent, which decides what becomes of the tasks.
                    start_new_session=True,
                )
        except OSError as error:
            raise UnavailableError(f"a worker process cannot be started: {error}") from error
        self._connection = Connection(ours.detach())

    def run(self, task_name: str, payload: Payload, timeout_s: float | None) -> bytes:
        """The task's outcome, for `read_outcome`."""
        message = json.dumps([task_name, payload]).encode()
        try:
            self._connection.send_bytes(message)
            if self._connection.poll(timeout_s):
                return self._connection.recv_bytes()
        except EOFError, OSError:
            raise WorkerDiedError(f"the worker process {describe_exit(self._process.wait())}") from None
        # A process stuck in a driver may not end even now, so nothing waits for it.
        self.close()
        raise timeout_error(timeout_s or 0)

    def is_alive(self) -> bool:
        return not self._connection.closed and self._process.poll() is None

    def kill(self) -> None:
        if self._process.poll() is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def die_with_parent(parent: int) -> None:
    """The kernel sends the signal, so it also ends a task that hangs in native code."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def pin_to(cpus: set[int]) -> None:
    if cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)


def _serve(descriptor: int, parent: int, *cpus: int) -> None:
    die_with_parent(parent)
    pin_to(set(cpus))
    os.set_inheritable(descriptor, False)
    connection = Connection(descriptor)
    with suppress(EOFError):
        while True:
            task_name, payload = json.loads(connection.recv_bytes())
            connection.send_bytes(run_task(import_function(task_name), payload).encode())


if __name__ == "__main__":
    _serve(*map(int, sys.argv[1:]))
