"""Answers its parent's calls until the parent closes the connection. Arguments: that socket, and the parent's id."""

from __future__ import annotations

import re
import sys
from multiprocessing.connection import Connection
from typing import Any

from npuscope_probe.check.device import Device, is_out_of_memory
from npuscope_probe.check.messages import receive, send
from npuscope_probe.processes import die_with_parent

# CANN loads parts of itself late, and torch_npu reports a failure there as a RuntimeError.
_BROKEN_INSTALLATION = re.compile(r"No module named|ImportError|cannot open shared object|undefined symbol")


def serve(connection: Connection) -> None:
    """The first call is `load`. The others name a method of `Device`."""
    while True:
        try:
            request, blocks = receive(connection)
        except EOFError:
            return
        try:
            if (call := request.pop("call")) == "load":
                device = Device(**request)
                answer, blocks = {"device_count": device.count()}, []
            elif call == "open":
                answer, blocks = device.open(**request), []
            else:
                answer, blocks = device.run(request, blocks)
        except Exception as error:
            answer, blocks = _describe_failure(error), []
        send(connection, answer, blocks)


def _describe_failure(error: Exception) -> dict[str, Any]:
    """PyTorch raises RuntimeError for a device's faults. Any other error is the software's."""
    # PyTorch's own error says only that torch_npu failed to load; its cause says why.
    text = "; ".join(f"{type(each).__name__}: {each}" for each in (error, error.__cause__) if each)
    if is_out_of_memory(error):
        return {"error": "it has no free memory, as when a job is using it", "may_be_device": False}
    return {"error": text, "may_be_device": isinstance(error, RuntimeError) and not _BROKEN_INSTALLATION.search(text)}


if __name__ == "__main__":
    die_with_parent(int(sys.argv[2]))
    serve(Connection(int(sys.argv[1])))
