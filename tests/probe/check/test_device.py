"""The worker under Python 3.9, without NumPy, on a device whose outputs are planted."""

import json
from contextlib import closing
from math import inf, nan

import pytest

from npuscope.check.cases import new_case, tolerance_of
from npuscope.check.datasets import create_inputs
from npuscope_collector.checking.device_worker import DeviceWorker, copy_probe
from tests.support.checks import old_python  # noqa: F401

CASE = new_case("add", [(2, 16)], "fp32")
PLANT = """
import json, pathlib, sys

sys.modules["numpy"] = None
import torch

real_add, plan = torch.add, pathlib.Path(__file__).with_name("plan.json")

def add(left, right):
    output, (values, later) = real_add(left, right), json.loads(plan.read_text())
    output[0, :2] = torch.tensor(values)
    plan.write_text(json.dumps([later, later]))
    return output

torch.add = add
"""


@pytest.fixture
def drift(old_python, tmp_path):  # noqa: F811
    """Of a device whose first output begins with some values, and its later ones with others."""
    copy_probe(tmp_path)
    (tmp_path / "sitecustomize.py").write_text(PLANT)
    with closing(DeviceWorker(str(old_python), tmp_path)) as worker:
        worker.load("cpu")
        worker.open(0)

        def measure(first, later):
            (tmp_path / "plan.json").write_text(json.dumps([first, later]))
            return worker.run(CASE, create_inputs(CASE))[0].drift_ratio

        yield measure


def test_a_value_that_is_never_finite_is_no_drift_but_a_change_in_or_beside_it_is(drift):
    for value in (nan, inf, -inf):
        for rounding in (0, 1e-6):
            assert drift([value, 1.0], [value, 1.0 + rounding]) < tolerance_of(CASE)
    for first, later in (
        ([nan, 1.0], [1.0, 1.0]),
        ([1.0, 1.0], [nan, 1.0]),
        ([inf, 1.0], [-inf, 1.0]),
        ([inf, 1.0], [inf, 2.0]),
        ([1.0, 2.0], [1.0, 1.0]),
    ):
        assert drift(first, later) > 0.1
