"""A parse task that ends its worker on rank 1's capture."""

import os
import signal

from npuscope_parser.parsing.tasks import parse


def parse_or_die(payload):
    if any("profiler_info_1.json" in capture["paths"] for capture in payload["captures"]):
        os.kill(os.getpid(), signal.SIGKILL)
    return parse(payload)
