"""Runs tasks in child processes, which start when there is work for them."""

import gc
import multiprocessing
import os
import signal
import threading
from collections.abc import Mapping
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from pebble import ProcessExpired, ProcessPool

from npuscope.errors import UnavailableError
from npuscope.problems.phrases import phrase
from npuscope.workers.process import describe_exit, pin_to
from npuscope.workers.roles import DEFAULT_ROLES, Role, Roles
from npuscope.workers.tasks import CLOSED, Payload, Task, WorkerDiedError, read_outcome, run_named_task, timeout_error
from npuscope_probe.processes import die_with_parent

_STANDARD_OUTPUT, _STANDARD_ERROR = 1, 2


class EmbeddedRunner:
    """Each queue has some threads, and each thread a Pebble pool of one process.

    The processes of one pool share a pipe and its lock, so one that is killed could block the others.
    """

    def __init__(
        self, roles: Roles = DEFAULT_ROLES, environment: Mapping[str, str] | None = None, node: str | None = None
    ) -> None:
        self._node = node
        self._roles = roles
        self._environment = dict(environment or {})
        self._lock = threading.Lock()
        self._queues: dict[str, ThreadPoolExecutor] = {}
        # By thread.
        self._pools: dict[int, ProcessPool] = {}
        self._running: dict[int, Future[str]] = {}
        self._closed = False

    def submit(
        self, task: Task, payload: Payload, *, timeout_s: float | None = None, device: int | None = None
    ) -> Future[Any]:
        """As `Runner.submit`. A role with a worker for each device needs `device`."""
        role = self._roles[task.role.name]
        queue = role.queue_name(self._node, device)
        with self._lock:
            if self._closed:
                refused: Future[Any] = Future()
                refused.set_exception(UnavailableError(CLOSED))
                return refused
            if queue not in self._queues:
                self._queues[queue] = ThreadPoolExecutor(role.most_processes, queue, initializer=_block_interrupts)
            return self._queues[queue].submit(self._run, task, payload, timeout_s, role.pinned_cpus(device))

    def capacity(self, role: Role) -> int:
        return self._roles[role.name].most_processes

    def close(self) -> None:
        with self._lock:
            self._closed = True
            pools, self._pools = self._pools.values(), {}
            for running in self._running.values():
                running.cancel()
        for pool in pools:
            pool.stop()  # type: ignore[no-untyped-call]
        for pool in pools:
            pool.join()
        for queue in self._queues.values():
            queue.shutdown()

    def _run(self, task: Task, payload: Payload, timeout_s: float | None, cpus: set[int]) -> Any:
        # A pool breaks when its process dies between tasks. That is not this task's fault, so it gets a second.
        for _ in range(2):
            try:
                return read_outcome(self._schedule(task, payload, timeout_s, cpus).result())
            except CancelledError:
                raise UnavailableError(CLOSED) from None
            except TimeoutError:
                self._drop_own_pool()
                raise timeout_error(timeout_s or 0) from None
            except ProcessExpired as error:
                self._drop_own_pool()
                raise WorkerDiedError(phrase("worker_ended", reason=describe_exit(error.exitcode))) from None
            except BrokenProcessPool, RuntimeError, OSError:
                self._drop_own_pool()
        raise UnavailableError("a worker process cannot be started")

    def _schedule(self, task: Task, payload: Payload, timeout_s: float | None, cpus: set[int]) -> Future[str]:
        thread = threading.get_ident()
        with self._lock:
            if self._closed:
                raise UnavailableError(CLOSED)
            if thread not in self._pools:
                setup = (os.getpid(), self._environment, cpus, gc.get_threshold())
                spawn: Any = multiprocessing.get_context("spawn")
                self._pools[thread] = ProcessPool(1, initializer=_become_worker, initargs=setup, context=spawn)
            self._running[thread] = self._pools[thread].submit(run_named_task, timeout_s, task.name, payload)
            return self._running[thread]

    def _drop_own_pool(self) -> None:
        with self._lock:
            pool = self._pools.pop(threading.get_ident(), None)
        if pool:
            pool.stop()  # type: ignore[no-untyped-call]
            pool.join()


def _block_interrupts() -> None:
    """Ctrl-C is for the parent, which decides what becomes of the tasks. A process inherits this from its thread."""
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})


def _become_worker(parent: int, environment: Mapping[str, str], cpus: set[int], gc_threshold: tuple[int, ...]) -> None:
    die_with_parent(parent)
    pin_to(cpus)
    os.environ.update(environment)
    gc.set_threshold(*gc_threshold)
    # Pebble's own handler would have to wait for native code, and a reader could take its exit for damage.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(_STANDARD_ERROR, _STANDARD_OUTPUT)
