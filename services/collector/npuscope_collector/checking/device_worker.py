"""Starts the device check's worker under the job's own Python, and calls it."""

import os
import shutil
import socket
import subprocess
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import numpy as np

import npuscope_probe
from npuscope.check.accuracy import error_ratios
from npuscope.check.cases import distinct_rows, repeats_of
from npuscope.check.datasets import hash_inputs
from npuscope.check.operators import DTYPES, OPERATORS, Array
from npuscope.errors import UnavailableError
from npuscope.v1.check_pb2 import CaseOutput, CaseResult, CheckCase, DeviceFacts
from npuscope.workers.process import describe_exit
from npuscope.workers.tasks import TaskError, WorkerDiedError
from npuscope_probe.check.messages import receive, send

_STANDARD_ERROR = 2


def copy_probe(folder: Path) -> None:
    """The job's Python must find the probe, but none of the packages that are installed beside it."""
    shutil.copytree(npuscope_probe.__path__[0], folder / "npuscope_probe", ignore=shutil.ignore_patterns("__pycache__"))


class DeviceWorker:
    """A call raises `TaskError` if the device may be at fault, and `UnavailableError` if it is not.

    The process ends with the thread that made this.
    """

    def __init__(self, python: str, probe_folder: Path) -> None:
        self._python = python
        search_path = os.pathsep.join(filter(None, [str(probe_folder), os.environ.get("PYTHONPATH")]))
        ours, theirs = socket.socketpair()
        self._connection = Connection(ours.detach())
        with theirs:
            try:
                self._process = subprocess.Popen(
                    [python, "-m", "npuscope_probe.check", str(theirs.fileno()), str(os.getpid())],
                    env=os.environ | {"PYTHONPATH": search_path},
                    # An older Python imports from its working folder first.
                    cwd=probe_folder,
                    stdin=subprocess.DEVNULL,
                    stdout=_STANDARD_ERROR,
                    pass_fds=[theirs.fileno()],
                )
            except OSError as error:
                raise UnavailableError(f"{python} cannot be run: {error.strerror}") from error

    def load(self, kind: str) -> int | None:
        """Imports PyTorch, and returns how many devices it sees. No failure here is a device's."""
        try:
            count: int | None = self._call({"call": "load", "kind": kind})[0]["device_count"]
        except (TaskError, UnavailableError) as error:
            raise UnavailableError(
                f"PyTorch did not load under {self._python}; install PyTorch there, with torch_npu and CANN's "
                f"environment for an NPU, or give --job-python. The error: {error}"
            ) from error
        return count

    def open(self, number: int) -> DeviceFacts:
        return DeviceFacts(**self._call({"call": "open", "number": number})[0])

    def run(self, case: CheckCase, inputs: Sequence[Array]) -> tuple[CaseResult, CaseOutput | None]:
        request = {
            "call": "run",
            "operator": case.operator,
            "dtype": DTYPES[case.dtype].torch_name,
            "shapes": [values.shape for values in inputs],
            "row_inputs": OPERATORS[case.operator].row_inputs,
            "copies": case.shapes[0].dimensions[0] // distinct_rows(case),
            "repeats": repeats_of(case),
        }
        fields, outputs = self._call(request, [values.tobytes() for values in inputs])
        if not outputs:
            return CaseResult(**fields), None
        first, *extremes = (np.frombuffer(output, np.float32).astype("<f4").reshape(2, -1) for output in outputs)
        drift_ratio = max((float(error_ratios(case, extreme, first).max()) for extreme in extremes), default=0)
        lowest, highest = (bound.tobytes() for bound in first)
        highest = b"" if highest == lowest else highest
        output = CaseOutput(lowest=lowest, highest=highest, inputs_sha256=hash_inputs(inputs))
        return CaseResult(drift_ratio=drift_ratio, **fields), output

    def close(self) -> None:
        self._connection.close()
        self._process.kill()
        self._process.wait()

    def _call(self, request: dict[str, Any], blocks: Sequence[bytes] = ()) -> tuple[dict[str, Any], list[bytes]]:
        try:
            send(self._connection, request, blocks)
            answer, outputs = receive(self._connection)
        except EOFError, OSError:
            raise WorkerDiedError(f"the worker process {describe_exit(self._process.wait())}") from None
        if "error" in answer:
            raise (TaskError if answer["may_be_device"] else UnavailableError)(answer["error"])
        return answer, outputs
