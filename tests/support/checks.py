"""What the tests of the device check share."""

import json
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

from npuscope_simulator import simulate, write_text
from tests.support.mesh import SMALL_JOB, capture_folder
from tests.support.requirements import missing
from tests.support.servers import ROOT

SMALL_CASES = "- {operator: add, shapes: [512, 1024], repeats: 3}\n"


@pytest.fixture
def pytorch():
    if not find_spec("torch"):
        missing("PyTorch is not installed: run make torch")


@pytest.fixture
def old_python():
    """Python 3.9 with NumPy 1 and a PyTorch of its day, as a job on torch_npu may have."""
    python = Path(subprocess.check_output([ROOT / "scripts" / "install-test-python", "--where"], text=True).strip())
    return python if python.exists() else missing("Python 3.9 is not installed: run scripts/install-test-python")


@pytest.fixture
def small_cases(tmp_path):
    (tmp_path / "cases.yaml").write_text(SMALL_CASES)
    return tmp_path / "cases.yaml"


def with_faults(faults):
    """The environment of a command whose devices have these faults, by device number."""
    return {"PYTHONPATH": str(Path(__file__).with_name("stand_ins")), "STAND_IN_FAULTS": json.dumps(faults)}


def verdicts(check):
    return [device["verdict"].removeprefix("DEVICE_VERDICT_").lower() for device in check["devices"]]


def files_left(data_dir):
    # Unlike rglob, os.walk does not mind a folder that the server deletes meanwhile.
    found = (Path(folder, name) for folder, _, names in os.walk(data_dir) for name in names)
    return [path for path in found if {"checks", "check-inputs"} & set(path.parts)]


def write_job_with_a_slow_rank(folder):
    """Each rank runs on the device of its own number on node000, as CANN's info.json says."""
    write_text(simulate(SMALL_JOB), folder)
    for rank in range(4):
        device = capture_folder(folder, rank) / "PROF_000001_20260101000000000_A" / f"device_{rank}"
        device.mkdir(parents=True)
        (device / f"info.json.{rank}").write_text(json.dumps({"hostname": "node000", "DeviceInfo": [{"id": rank}]}))
