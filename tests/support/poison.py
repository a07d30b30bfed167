"""A parse task that ends its worker on rank 1's capture."""

import os
import signal

from npuscope_parser.receiving.tasks import parse_received


def parse_or_die(payload):
    if any(file["path"] == "profiler_info_1.json" for capture in payload["captures"] for file in capture["files"]):
        os.kill(os.getpid(), signal.SIGKILL)
    return parse_received(payload)
