"""What the diagnosis makes of a simulated job, beside the truth."""

from typing import NamedTuple

from benchmarks.accuracy import found_causes, planted_causes, whole_diagnosis
from npuscope_simulator import simulate


class RunScore(NamedTuple):
    planted: dict[str, list[int]]
    found: list[tuple[str, list[int]]]
    price_errors: dict[str, float]  # by kind of cause, as a share of the true gain
    replay_error: float


def score_run(job, run):
    timeline, diagnosis = simulate(job), whole_diagnosis(run)
    planted, found = planted_causes(timeline), found_causes(timeline, diagnosis)
    prices = {cause.kind: gain for cause, gain in found.items()}
    return RunScore(
        {cause.kind: list(cause.ranks) for cause in planted},
        [(cause.kind, list(cause.ranks)) for cause in found],
        # A fault that another one hides wins nothing, so its error is measured against 1% of the step.
        {cause.kind: abs(prices.get(cause.kind, 0) - gain) / max(gain, 0.01) for cause, gain in planted.items()},
        diagnosis.replay.error_ratio,
    )
