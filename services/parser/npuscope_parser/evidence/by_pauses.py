"""Weighs the evidence of two captures without step markers, which may have begun at different ops.

Every member of a group sees the same time between the ends of two collectives. So each finds the same longest pauses,
wherever its window starts, and those ops can be matched.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from npuscope_parser.evidence.sync_points import SyncPoints
from npuscope_parser.evidence.verdicts import CLOCK_DRIFT, ENDS_TOGETHER_US, LEAST_OPS_TO_CONFIRM, Evidence, Verdict

# Over a slow link, some members leave a collective this share of its duration after the others.
_UNEVEN_END = 0.25
_LEAST_SHARE_FOUND = 0.75
_LEAST_OPS_TO_FIT = 2
_LEAST_OPS_TO_CONTRADICT = 6


class _Op(NamedTuple):
    # Since the end of the op before it.
    pause_us: int
    end_us: int
    duration_us: int


class _Fit(NamedTuple):
    # The ops of either capture that the other must have too, and for those that it has, how far their ends are off.
    expected_count: int
    errors_us: list[int]


def weigh_by_pauses(one: SyncPoints, other: SyncPoints) -> Evidence | None:
    shared = [(one[name], other[name]) for name in one if "pauses" in one[name] and "pauses" in other.get(name, ())]
    if not shared:
        return None
    ours, theirs = max(shared, key=lambda pair: len(pair[0]["pauses"]))
    slack_us = ENDS_TOGETHER_US + (ours["span"][1] - ours["span"][0]) * CLOCK_DRIFT
    spreads_us, may_fit = [], False
    for offset_us in _likely_offsets_us(_ops(ours), _ops(theirs), slack_us):
        expected_count, errors_us = _fit(ours, theirs, offset_us, slack_us)
        # An op that both have counts twice.
        if len(errors_us) >= max(2 * _LEAST_OPS_TO_FIT, _LEAST_SHARE_FOUND * expected_count):
            may_fit = True
            if len(errors_us) >= 2 * LEAST_OPS_TO_CONFIRM:
                spreads_us.append(sorted(errors_us)[3 * len(errors_us) // 4])
                if spreads_us[-1] <= slack_us:
                    return Evidence(Verdict.CONFIRMED, spreads_us[-1], is_certain=False)
    if may_fit:
        return Evidence(Verdict.POSSIBLE, min(spreads_us), is_certain=False) if spreads_us else None
    # No offset fits. That counts if there would have been enough to find, had both windows begun together.
    expected_count, errors_us = _fit(ours, theirs, theirs["span"][0] - ours["span"][0], slack_us)
    is_enough = expected_count - len(errors_us) >= _LEAST_OPS_TO_CONTRADICT
    return Evidence(Verdict.CONTRADICTED, 0, is_certain=False) if is_enough else None


def _ops(series: Mapping[str, Any]) -> list[_Op]:
    """The longest pause first."""
    return [_Op(*op) for op in series["pauses"]]


def _slack_us(op: _Op, slack_us: float) -> float:
    return slack_us + _UNEVEN_END * op.duration_us


def _likely_offsets_us(ours: Sequence[_Op], theirs: Sequence[_Op], slack_us: float) -> list[int]:
    """Of their clock against ours, from the ops after pauses of like length. The likest first."""
    pairs = [(abs(mine.pause_us - its.pause_us), mine, its) for mine in ours for its in theirs]
    likest = sorted(pair for pair in pairs if pair[0] <= 2 * _slack_us(pair[1], slack_us))[: 2 * len(ours)]
    return [its.end_us - mine.end_us for _, mine, its in likest]


def _fit(ours: Mapping[str, Any], theirs: Mapping[str, Any], offset_us: int, slack_us: float) -> _Fit:
    expected_count, errors_us = 0, []
    for source, target, shift_us in ((ours, theirs, offset_us), (theirs, ours, -offset_us)):
        (first_us, last_us), kept = target["span"], _ops(target)
        for op in _ops(source):
            end_us, allowed_us = op.end_us + shift_us, _slack_us(op, slack_us)
            error_us = min(abs(each.end_us - end_us) for each in kept)
            is_in_window = first_us <= end_us - op.pause_us + allowed_us and end_us <= last_us + allowed_us
            if error_us <= allowed_us:
                errors_us.append(error_us)
            # The other capture keeps only its longest pauses.
            expected_count += error_us <= allowed_us or (
                is_in_window and op.pause_us > target["floor"] + 2 * allowed_us
            )
    return _Fit(expected_count, errors_us)
