"""What a worker does to its own process, and how its end is described."""

import os
import signal

from npuscope.problems.phrases import phrase
from npuscope.translation import Phrase


def describe_exit(status: int) -> Phrase:
    if status >= 0:
        return phrase("exited", status=status)
    key = "killed" if -status == signal.SIGKILL else "signalled"
    return phrase(key, number=-status, name=signal.strsignal(-status))


def pin_to(cpus: set[int]) -> None:
    if cpus and hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, cpus)
