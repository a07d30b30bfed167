"""Waits for what other processes do."""

import time
from pathlib import Path


def wait_for(condition, what="the condition", timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def read_pid(path):
    return int(wait_for(lambda: path.exists() and path.read_text(), "the task to start"))


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    except FileNotFoundError, ProcessLookupError:
        return True
