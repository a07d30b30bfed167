"""Shows from their collectives whether two captures ran together. Names cannot: every job has a `group_name_0`.

The members of a collective leave it together, and none can leave before all have come. Hosts' clocks differ, but by
about the same amount throughout a capture. Say rank 0 leaves three all-reduces at 10, 25 and 31 ms:

- A rank that leaves them at 510, 525 and 531 ms ran with it, on a clock that is 500 ms ahead.
- A rank that leaves the first at 510 ms, and enters the last at 560 ms, did not. No offset fits both.

A capture keeps a sample of its ops: for each series, and each of the first steps, the count of ops and the start and
end of some, in microseconds since the epoch. A series is a group's collectives, or its transfers between two ranks.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import SHORT_KEY_DIGITS, decode_members

# By series: {"side": a Side, "is_certain": whether no other group can have its name, "steps": [[step, count, times]]}.
type SyncPoints = Mapping[str, Any]

_MOST_STEPS = 6
_OPS_PER_STEP = 8
_SYNCHRONIZING = re.compile(r"(?i)all_?reduce|all_?gather|reduce_?scatter|barrier|all_?to_?all")
# In real captures, the ranks of one job leave nearly every collective within 80 us.
_ENDS_TOGETHER_US = 100
_LEAST_OPS_TO_CONFIRM = 4
_LEAST_BATCHES = 6
_LEAST_SHARE_TOGETHER = 0.45
# What the profiler's own timestamps may be off by, and how fast two clocks may drift apart.
_TIMESTAMP_ERROR_US = 200
_CLOCK_DRIFT = 50e-6


class Side(enum.StrEnum):
    """What an op has to wait for."""

    COLLECTIVE = "collective"
    # A small message is sent without waiting for its receiver.
    SEND = "send"
    RECEIVE = "receive"
    # Sends and receives in one op. It may wait for either, or for nothing.
    BATCH = "batch"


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


class _Op(NamedTuple):
    side: Side
    start_us: int
    end_us: int


def pick_sync_points(ops: pa.Table, groups: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """`ops` is a capture's `comm_ops`, in order of start, and `groups` its rows of that table."""
    columns = ["group_key", "op_type", "is_p2p", "peer", "step", "start_ns", "duration_ns"]
    first_steps = pc.unique(ops["step"]).drop_null().sort()[:_MOST_STEPS]
    is_timed = pc.is_valid(pc.add(ops["start_ns"], ops["duration_ns"]))
    ops = ops.select(columns).filter(pc.and_(pc.is_in(ops["step"], first_steps), is_timed))
    kinds = ops.append_column("row", pa.arange(0, len(ops))).group_by(columns[:5], use_threads=False)
    by_key = {group["group_key"]: group for group in groups}
    rows: dict[tuple[str, Side, bool], dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for kind in kinds.aggregate([("row", "list")]).to_pylist():
        if kind["group_key"] and (series := _series(kind, by_key.get(kind["group_key"], {}))):
            rows[series][kind["step"]] += kind["row_list"]
    starts_ns, durations_ns = ops["start_ns"].combine_chunks(), ops["duration_ns"].combine_chunks()

    def times_us(in_step: list[int]) -> list[int]:
        """Of ops spread evenly from the first to the last, so that each member picks the same ones."""
        in_step.sort()
        places = sorted({place * (len(in_step) - 1) // (_OPS_PER_STEP - 1) for place in range(_OPS_PER_STEP)})
        spans = [(starts_ns[in_step[place]].as_py(), durations_ns[in_step[place]].as_py()) for place in places]
        return [time_ns // 1000 for start_ns, duration_ns in spans for time_ns in (start_ns, start_ns + duration_ns)]

    return {
        name: {
            "side": side,
            "is_certain": is_certain,
            "steps": [[step, len(in_step), times_us(in_step)] for step, in_step in sorted(steps.items())],
        }
        for (name, side, is_certain), steps in rows.items()
    }


def _series(kind: Mapping[str, Any], group: Mapping[str, Any]) -> tuple[str, Side, bool] | None:
    """The name that each member gives to ops of this kind, its side, and whether that name is certain."""
    key, op_type, members = kind["group_key"], kind["op_type"] or "", group.get("members") or ""
    name, is_certain = f"{key} {members}", len(key) > SHORT_KEY_DIGITS
    if not kind["is_p2p"]:
        return (name, Side.COLLECTIVE, is_certain) if _SYNCHRONIZING.fullmatch(op_type) else None
    own, peer = group.get("local_rank"), kind["peer"]
    if own is not None and len(decode_members(members)) == 2:
        peer = 1 - own
    if own is None or peer is None:
        return None
    match op_type.lower():
        case "send":
            return f"{name} {own}>{peer}", Side.SEND, is_certain
        case "receive" | "recv":
            return f"{name} {peer}>{own}", Side.RECEIVE, is_certain
    return f"{name} {min(own, peer)}-{max(own, peer)}", Side.BATCH, is_certain


def weigh_evidence(one: SyncPoints, other: SyncPoints, *, overlap: bool, marks_steps: bool) -> Evidence | None:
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
    drift_us = (max(ends_us) - min(ends_us)) * _CLOCK_DRIFT
    offsets_us = sorted(theirs.end_us - ours.end_us for ours, theirs in pairs)
    median_us = offsets_us[len(pairs) // 2]
    spread_us = sorted(abs(offset_us - median_us) for offset_us in offsets_us)[3 * len(pairs) // 4]
    if len(pairs) >= _LEAST_OPS_TO_CONFIRM and spread_us <= _ENDS_TOGETHER_US + drift_us:
        return Evidence(Verdict.CONFIRMED, spread_us, is_certain)
    if _batches_end_apart([pair for pair in pairs if pair[0].side == Side.BATCH], drift_us):
        return Evidence(Verdict.CONTRADICTED, spread_us, is_certain=False)
    # An op that waits cannot end before its peer's has started. Each one so bounds the offset of their clock.
    waits = (Side.COLLECTIVE, Side.RECEIVE)
    least_us = [theirs.start_us - ours.end_us for ours, theirs in pairs if ours.side in waits]
    most_us = [theirs.end_us - ours.start_us for ours, theirs in pairs if theirs.side in waits]
    if not (least_us and most_us):
        return None
    is_impossible = max(least_us) - min(most_us) > _TIMESTAMP_ERROR_US + drift_us
    return Evidence(Verdict.CONTRADICTED if is_impossible else Verdict.POSSIBLE, spread_us, is_certain)


def _batches_end_apart(pairs: Sequence[tuple[_Op, _Op]], drift_us: float) -> bool:
    """A batch need not wait for its peer, but at least half of a pipeline's do, and then both end together."""
    offsets_us = [theirs.end_us - ours.end_us for ours, theirs in pairs]
    slack_us = _ENDS_TOGETHER_US + drift_us
    counts = (sum(abs(other - offset_us) <= slack_us for other in offsets_us) for offset_us in offsets_us)
    return len(pairs) >= _LEAST_BATCHES and max(counts) < _LEAST_SHARE_TOGETHER * len(pairs)


def _differ_in_every_step(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    """Members run the same collectives. Damage changes the count of some steps, but not of all alike."""
    counts = [[count for _, count, _ in series["steps"]] for series in (ours, theirs)]
    are_steady = all(len(each) > 1 and len(set(each)) == 1 for each in counts)
    return ours["side"] == Side.COLLECTIVE and are_steady and counts[0][0] != counts[1][0]
