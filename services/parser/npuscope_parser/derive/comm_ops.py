"""Puts the communication ops in order, completes their types and groups, and ties other rows to them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import decode_members, ends_in
from npuscope.tables.communication import COMM_OPS, COMM_SIZES, COMM_TASKS, LINKS
from npuscope.tables.job import GROUPS
from npuscope_parser.columns import Column, by_start, from_numpy, matches, to_numpy
from npuscope_parser.readers.assembly import CaptureData
from npuscope_parser.readers.values import parse_op_name

_P2P_TYPE = "(?i)send|receive|recv"
# A start from JSON is rounded, so it can fall just before the op's exact one.
_START_TOLERANCE_NS = 1_000


def complete_comm_ops(data: CaptureData) -> None:
    if COMM_OPS not in data.tables:
        return
    ops = data.tables[COMM_OPS] = by_start(data.tables[COMM_OPS])
    parsed = [parse_op_name(name or "") for name in ops["name"].to_pylist()]
    op_types = pc.coalesce(ops["op_type"], pa.array([op_type for op_type, _ in parsed], pa.string()))
    is_p2p = pc.coalesce(ops["is_p2p"], pa.array(matches(op_types, _P2P_TYPE)))
    groups = _known_groups(data)
    named = list(zip((digits for _, digits in parsed), is_p2p.to_pylist(), strict=True))
    keys = {(digits, p2p): digits and _full_key(digits, p2p, groups) for digits, p2p in set(named)}
    data.update(
        COMM_OPS,
        op_index=np.arange(len(ops)),
        op_type=op_types,
        is_p2p=is_p2p,
        group_key=pc.coalesce(ops["group_key"], pa.array([keys.get(name) for name in named], pa.string())),
    )
    for table, time in ((COMM_TASKS, "start_ns"), (COMM_SIZES, "op_start_ns")):
        if table in data.tables:
            rows = data.tables[table]
            data.update(table, op_index=_op_index(ops, rows["op_name"], rows[time]))


def name_comm_ops(data: CaptureData) -> None:
    """Members run a group's ops in the same order, so that order names an op which its source has not."""
    ops = data.get(COMM_OPS)
    if not ops["name"].null_count:
        return
    counts: Counter[tuple[Any, ...]] = Counter()
    names = []
    for key in zip(*ops.select(["op_type", "step", "group_key", "peer"]).to_pydict().values(), strict=True):
        names.append(f"{key[0]}_{key[1]}_{counts[key]}")
        counts[key] += 1
    data.update(COMM_OPS, name=pc.coalesce(ops["name"], pa.array(names)))


def _known_groups(data: CaptureData) -> list[dict[str, Any]]:
    declared = data.get(GROUPS).to_pylist()
    keys = {key for table in (COMM_OPS, LINKS) for key in pc.unique(data.get(table)["group_key"]).to_pylist() if key}
    keys.difference_update(group["group_key"] for group in declared)
    return [*declared, *({"group_key": key, "role": None, "members": None} for key in keys)]


def _full_key(digits: str, is_p2p: bool, groups: Sequence[dict[str, Any]]) -> str:
    """The known group whose key ends in an op name's digits, where just one can be meant."""
    fitting = [group for group in groups if ends_in(group["group_key"], digits)]
    if len(fitting) > 1:
        fitting = [group for group in fitting if len(decode_members(group["members"] or "")) > 1]
    if len(fitting) > 1:
        fitting = [group for group in fitting if (group["role"] or "").startswith("pp") == is_p2p]
    return str(fitting[0]["group_key"]) if len(fitting) == 1 else digits


def _op_index(ops: pa.Table, names: Column, times: Column) -> pa.Array:
    """The op of each name; where several share one, the last that began by that time."""
    index = to_numpy(pc.index_in(names.cast(pa.string()), ops["name"])).copy()
    first_of_name = to_numpy(pc.index_in(ops["name"], ops["name"]))
    namesakes: dict[int, list[int]] = defaultdict(list)
    for op in np.flatnonzero(first_of_name != np.arange(len(ops))).tolist():
        namesakes[int(first_of_name[op])].append(op)
    if namesakes:
        op_starts, moments = to_numpy(ops["start_ns"]), to_numpy(times) + _START_TOLERANCE_NS
        order = np.argsort(index, kind="stable")
        ordered = index[order]
        for first, later in namesakes.items():
            rows = order[np.searchsorted(ordered, first) : np.searchsorted(ordered, first, side="right")]
            index[rows] = np.array([first, *later])[np.searchsorted(op_starts[later], moments[rows], side="right")]
    return from_numpy(index)
