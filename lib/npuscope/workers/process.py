"""What a worker does to its own process, and how its end is described."""

import ctypes
import os
import signal
import sys

_PR_SET_PDEATHSIG = 1


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    hint = ", as when memory runs out" if -status == signal.SIGKILL else ""
    return f"was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def die_with_parent(parent: int) -> None:
    """The kernel sends the signal, so it also ends a task that hangs in native code.

    Linux sends it when the thread that started this process ends, so that thread must stay.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def pin_to(cpus: set[int]) -> None:
    if cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)
