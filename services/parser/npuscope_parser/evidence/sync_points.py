"""The sample of its communication ops that a capture keeps in the database.

A series is a group's collectives, or its transfers between two ranks. Times are microseconds since the epoch.

- `side`: a `Side`. `is_certain`: whether no other group can have the series' name.
- `steps`: for each of the first steps, its number, its count of ops, and the start and end of some.
- Only for collectives without step markers. `pauses`: the ops that end longest after the one before, each as that
  time, its end and its duration. `floor`: the longest pause that is not kept. `span`: the first and the last end.
"""

import enum
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import SHORT_KEY_DIGITS, decode_members

# By series.
type SyncPoints = Mapping[str, Any]

_MOST_STEPS = 6
_OPS_PER_STEP = 8
_MOST_PAUSES = 24
_SYNCHRONIZING = re.compile(r"(?i)all_?reduce|all_?gather|reduce_?scatter|barrier|all_?to_?all")


class Side(enum.StrEnum):
    """What an op has to wait for."""

    COLLECTIVE = "collective"
    # A small message is sent without waiting for its receiver.
    SEND = "send"
    RECEIVE = "receive"
    # Sends and receives in one op. It may wait for either, or for nothing.
    BATCH = "batch"


def pick_sync_points(ops: pa.Table, groups: Sequence[Mapping[str, Any]], *, marks_steps: bool) -> dict[str, Any]:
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

    picked: dict[str, Any] = {}
    for (name, side, is_certain), steps in rows.items():
        sampled = [[step, len(in_step), times_us(in_step)] for step, in_step in sorted(steps.items())]
        picked[name] = {"side": side, "is_certain": is_certain, "steps": sampled}
        every = sorted(row for in_step in steps.values() for row in in_step)
        if side is Side.COLLECTIVE and not marks_steps and len(every) > 1:
            picked[name] |= _longest_pauses(starts_ns.take(every), durations_ns.take(every))
    return picked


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


def _longest_pauses(starts_ns: pa.Array, durations_ns: pa.Array) -> dict[str, Any]:
    durations_us = durations_ns.to_numpy() // 1000
    ends_us = starts_ns.to_numpy() // 1000 + durations_us
    pauses_us = np.diff(ends_us, prepend=ends_us[0])
    longest = np.argsort(-pauses_us[1:], kind="stable") + 1
    kept, dropped = longest[:_MOST_PAUSES], longest[_MOST_PAUSES:]
    return {
        "pauses": np.column_stack([pauses_us, ends_us, durations_us])[kept].tolist(),
        "floor": int(pauses_us[dropped].max(initial=0)),
        "span": [int(ends_us[0]), int(ends_us[-1])],
    }
