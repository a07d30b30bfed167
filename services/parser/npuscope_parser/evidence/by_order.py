"""Weighs the evidence of two captures by matching their ops in order, step by step."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from npuscope_parser.evidence.sync_points import Side, SyncPoints
from npuscope_parser.evidence.verdicts import CLOCK_DRIFT, ENDS_TOGETHER_US, LEAST_OPS_TO_CONFIRM, Evidence, Verdict

# What the profiler's own timestamps may be off by.
_TIMESTAMP_ERROR_US = 200
_LEAST_TRANSFERS = 6
_LEAST_SHARE_TOGETHER = 0.45


class _Op(NamedTuple):
    side: Side
    start_us: int
    end_us: int


def weigh_by_order(one: SyncPoints, other: SyncPoints, *, overlap: bool, marks_steps: bool) -> Evidence | None:
    """None if the two have no ops that can be matched. `overlap` says that their windows do."""
    shared = [(one[name], other[name]) for name in one if name in other]
    if not shared:
        return None
    is_certain = any(ours["is_certain"] for ours, _ in shared)
    found = []
    for shift, may_contradict in _step_shifts(*shared[0], overlap):
        evidence = _judge(list(_matched_ops(shared, shift)), is_certain)
        if evidence and evidence.verdict is Verdict.CONFIRMED:
            return evidence
        # Without step markers, equal counts do not show that two captures began at the same op.
        if evidence and may_contradict and marks_steps:
            found.append(evidence)
    if not found and marks_steps and any(_differ_in_every_step(ours, theirs) for ours, theirs in shared):
        return Evidence(Verdict.CONTRADICTED, 0, is_certain)
    return min(found, default=None)


def _step_shifts(ours: Mapping[str, Any], theirs: Mapping[str, Any], overlap: bool) -> Iterator[tuple[int, bool]]:
    """What to add to our step numbers to get theirs, and whether that is likely enough for a misfit to count."""
    yield 0, True
    if overlap:
        # Each rank may number its steps from its own start.
        _, nearest = min(
            (abs(mine[2][-1] - its[2][-1]), its[0] - mine[0]) for mine in ours["steps"] for its in theirs["steps"]
        )
        yield from ((shift, shift == nearest) for shift in (nearest, nearest - 1, nearest + 1) if shift)


def _matched_ops(shared: Sequence[tuple[Any, Any]], shift: int) -> Iterator[tuple[_Op, _Op]]:
    for ours, theirs in shared:
        their_steps = {(step, count): times for step, count, times in theirs["steps"]}
        for step, count, times in ours["steps"]:
            if their_times := their_steps.get((step + shift, count)):
                for at in range(0, len(times), 2):
                    yield _Op(ours["side"], *times[at : at + 2]), _Op(theirs["side"], *their_times[at : at + 2])


def _judge(pairs: Sequence[tuple[_Op, _Op]], is_certain: bool) -> Evidence | None:
    if not pairs:
        return None
    ends_us = [ours.end_us for ours, _ in pairs]
    drift_us = (max(ends_us) - min(ends_us)) * CLOCK_DRIFT
    offsets_us = sorted(theirs.end_us - ours.end_us for ours, theirs in pairs)
    median_us = offsets_us[len(pairs) // 2]
    spread_us = sorted(abs(offset_us - median_us) for offset_us in offsets_us)[3 * len(pairs) // 4]
    if len(pairs) >= LEAST_OPS_TO_CONFIRM and spread_us <= ENDS_TOGETHER_US + drift_us:
        return Evidence(Verdict.CONFIRMED, spread_us, is_certain)
    if _transfers_end_apart(pairs, ENDS_TOGETHER_US + drift_us):
        return Evidence(Verdict.CONTRADICTED, spread_us, is_certain=False)
    # An op that waits cannot end before its peer's has started. Each one so bounds the offset of their clock.
    waits = (Side.COLLECTIVE, Side.RECEIVE)
    least_us = [theirs.start_us - ours.end_us for ours, theirs in pairs if ours.side in waits]
    most_us = [theirs.end_us - ours.start_us for ours, theirs in pairs if theirs.side in waits]
    is_impossible = bool(least_us and most_us) and max(least_us) - min(most_us) > _TIMESTAMP_ERROR_US + drift_us
    return Evidence(Verdict.CONTRADICTED if is_impossible else Verdict.POSSIBLE, spread_us, is_certain)


def _transfers_end_apart(pairs: Sequence[tuple[_Op, _Op]], slack_us: float) -> bool:
    """A transfer need not wait for its peer. But in one direction of a pipeline most do, and then both end together."""
    offsets_us: dict[Side, list[int]] = defaultdict(list)
    for ours, theirs in pairs:
        offsets_us[ours.side].append(theirs.end_us - ours.end_us)
    of_collectives = offsets_us.pop(Side.COLLECTIVE, [])
    if len(of_collectives) > 1 and max(of_collectives) - min(of_collectives) <= slack_us:
        return False
    shares = [
        max(sum(abs(other - offset) <= slack_us for other in own) for offset in own) / len(own)
        for own in offsets_us.values()
    ]
    return len(pairs) - len(of_collectives) >= _LEAST_TRANSFERS and max(shares) < _LEAST_SHARE_TOGETHER


def _differ_in_every_step(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Members run the same collectives. Damage changes the count of some steps, but not of all alike."""
    counts = [[count for _, count, _ in series["steps"]] for series in (ours, theirs)]
    are_steady = all(len(each) > 1 and len(set(each)) == 1 for each in counts)
    return ours["side"] == Side.COLLECTIVE and are_steady and counts[0][0] != counts[1][0]
