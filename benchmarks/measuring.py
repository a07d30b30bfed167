"""Measures one command."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

NPUSCOPE = Path(sys.executable).with_name("npuscope")
# Python compiles a module once and keeps the result, unless it is told not to.
_ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


@dataclass(frozen=True)
class Measurement:
    seconds: float
    # Of the largest process: the command, or any that it started and waited for.
    peak_megabytes: float


def measure(command, cwd=None):
    # Else writing back what was copied or deleted before would share the machine with the command.
    os.sync()
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=output, cwd=cwd, env=_ENVIRONMENT)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command} failed:\n{output.read()[-2000:].decode(errors='replace')}")
    return Measurement(seconds, usage.ru_maxrss * 1024 / 1e6)
