"""How far an output is from its reference."""

from dataclasses import dataclass

import numpy as np

from npuscope.check.cases import tolerance_of
from npuscope.check.operators import DTYPES, Array
from npuscope.v1.check_pb2 import CaseOutput, CheckCase

# Rounding in a shorter dtype puts at least this share of the values off, and none by much.
_WIDESPREAD_SHARE = 0.1


@dataclass(frozen=True)
class Accuracy:
    error_ratio: float
    wrong_count: int
    value_count: int
    # At the worst place.
    found: float
    expected: float

    @property
    def looks_like_rounding(self) -> bool:
        is_widespread = self.wrong_count >= self.value_count * _WIDESPREAD_SHARE
        return is_widespread and self.error_ratio <= DTYPES["bf16"].tolerance


def error_ratios(case: CheckCase, output: Array, reference: Array) -> Array:
    """The root mean square keeps a sum that nearly cancels from looking far off.

    A NaN or an infinity is infinitely far from all but its like, which a repeat's reference can hold.
    """
    with np.errstate(all="ignore"):
        reference = reference.astype(np.float64)
        gaps = np.abs(output - reference) - DTYPES[case.dtype].smallest
        finite = np.where(np.isfinite(reference), reference, 0)
        ratios = gaps / (np.abs(reference) + np.sqrt(np.mean(np.square(finite))))
    is_same = (gaps <= 0) | (output == reference) | (np.isnan(output) & np.isnan(reference))
    return np.where(is_same, 0, np.where(np.isnan(ratios), np.inf, ratios))


def measure_accuracy(case: CheckCase, output: CaseOutput, reference: Array) -> Accuracy:
    bounds = np.stack([np.frombuffer(part, "<f4") for part in (output.lowest, output.highest or output.lowest)])
    ratios = error_ratios(case, bounds, reference)
    bound, place = divmod(int(ratios.argmax()), reference.size)
    return Accuracy(
        error_ratio=float(ratios[bound, place]),
        wrong_count=int(np.count_nonzero(ratios.max(0) > tolerance_of(case))),
        value_count=reference.size,
        found=float(bounds[bound, place]),
        expected=float(reference[place]),
    )
