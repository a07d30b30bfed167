from itertools import count
from math import inf, nan

import pytest

from npuscope.check.cases import new_case, tolerance_of
from npuscope.check.datasets import create_inputs
from npuscope.check.device import Device
from npuscope.check.names import parse_devices

CASE = new_case("add", [(2, 16)], "fp32")


def drift(monkeypatch, first, later):
    """Of a device whose outputs begin with these values."""
    import torch

    real_add, calls = torch.add, count()

    def add(left, right):
        output = real_add(left, right)
        output[0, :2] = torch.tensor(later if next(calls) else first)
        return output

    monkeypatch.setattr(torch, "add", add)
    (name,) = parse_devices(["cpu"])
    return Device(name).run(CASE, create_inputs(CASE))[0].drift_ratio


@pytest.mark.parametrize("value", [nan, inf, -inf])
@pytest.mark.parametrize("rounding", [0, 1e-6])
def test_a_value_that_is_never_finite_is_no_drift(pytorch, monkeypatch, value, rounding):
    assert drift(monkeypatch, [value, 1.0], [value, 1.0 + rounding]) < tolerance_of(CASE)


@pytest.mark.parametrize(
    ("first", "later"),
    [([nan, 1.0], [1.0, 1.0]), ([1.0, 1.0], [nan, 1.0]), ([inf, 1.0], [-inf, 1.0]), ([inf, 1.0], [inf, 2.0])],
)
def test_a_change_in_or_beside_such_a_value_is_drift(pytorch, monkeypatch, first, later):
    assert drift(monkeypatch, first, later) > 0.1
