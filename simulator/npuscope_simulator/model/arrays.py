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


def generator(seed: int, stream: Stream, index: int = 0) -> np.random.Generator:
    return np.random.default_rng([seed, stream, index])


def jitter(random: np.random.Generator, deviation: float, shape: tuple[int, int]) -> Floats:
    """Positive factors with a mean of 1."""
    return random.lognormal(-(deviation**2) / 2, deviation, shape)
