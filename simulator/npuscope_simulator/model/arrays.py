"""Array types and seeded randomness."""

from enum import IntEnum, auto

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


class Stream(IntEnum):
    """Each use of randomness has a stream of its own, so that a fault never shifts anything else's noise."""

    KERNELS = auto()
    HOST = auto()
    LINKS = auto()
    CLOCKS = auto()
    SEQUENCES = auto()
    SHAPE = auto()
    DEVICES = auto()
    TOKENS = auto()
    ROUTING = auto()
    DRIFT = auto()


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, stream, index])


def jitter(random: np.random.Generator, deviation: float, shape: tuple[int, int]) -> Floats:
    """Positive factors with a mean of 1."""
    return random.lognormal(-(deviation**2) / 2, deviation, shape)


def outliers(random: np.random.Generator, share: float, largest: float, shape: tuple[int, int]) -> Floats:
    """Factors of 1, but for a share that has a Pareto tail, cut off at `largest`."""
    factors = np.ones(shape)
    is_outlier = random.random(shape) < share
    factors[is_outlier] += (largest - 1) * np.minimum(random.pareto(1.5, is_outlier.sum()) / 4, 1)
    return factors
