"""What the ops of two captures can show, and how exact their times are."""

import enum
from dataclasses import dataclass

# In real captures, the ranks of one job leave nearly every collective within 80 us.
ENDS_TOGETHER_US = 100
LEAST_OPS_TO_CONFIRM = 4
# How fast two hosts' clocks may drift apart.
CLOCK_DRIFT = 50e-6


class Verdict(enum.IntEnum):
    """The best first."""

    CONFIRMED = 0
    POSSIBLE = 1
    CONTRADICTED = 2


@dataclass(frozen=True, order=True)
class Evidence:
    verdict: Verdict
    # How far the ends of most ops are from one constant offset.
    spread_us: float
    # Whether a contradiction is proof. Three digits, for one, can stand for two groups of one job.
    is_certain: bool
