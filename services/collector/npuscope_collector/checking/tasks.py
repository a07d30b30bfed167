"""What a node's workers do. A device's tasks pass the work on to a process of the job's own Python."""

from functools import cache
from pathlib import Path

import numpy as np

from npuscope.check.datasets import create_inputs
from npuscope.errors import UnavailableError
from npuscope.v1.check_pb2 import CheckCase, ReportCheckRequest
from npuscope.workers.messages import pack, unpack
from npuscope.workers.roles import CREATE_DATASET, DEVICE_RUN
from npuscope.workers.tasks import Payload, Task
from npuscope_collector.checking.device_worker import DeviceWorker


def create_dataset(payload: Payload) -> None:
    np.savez(payload["file"], *create_inputs(unpack(CheckCase, payload["case"])))


def load_pytorch(payload: Payload) -> None:
    count = _worker(payload).load(payload["kind"])
    if count is not None and payload["number"] >= count:
        raise UnavailableError(
            f"PyTorch sees {count} such device{'s' * (count != 1)}; a card may be missing, or else the driver or the "
            "permission to use it, or a container was given fewer"
        )


def open_device(payload: Payload) -> str:
    return pack(_worker(payload).open(payload["number"]))


def run_case(payload: Payload) -> str:
    with np.load(payload["file"]) as saved:
        inputs = list(saved.values())
    result, output = _worker(payload).run(unpack(CheckCase, payload["case"]), inputs)
    return pack(ReportCheckRequest(result=result, output=output))


def _worker(payload: Payload) -> DeviceWorker:
    """Each device's tasks run in a process of their own, which so has one worker."""
    return _started(payload["python"], Path(payload["probe_folder"]))


_started = cache(DeviceWorker)

CREATE = Task(CREATE_DATASET, create_dataset)
LOAD_PYTORCH = Task(DEVICE_RUN, load_pytorch)
OPEN_DEVICE = Task(DEVICE_RUN, open_device)
RUN_CASE = Task(DEVICE_RUN, run_case)
TASKS = (CREATE, LOAD_PYTORCH, OPEN_DEVICE, RUN_CASE)
