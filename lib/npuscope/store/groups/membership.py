"""Joins each rank's view of its groups into the run's groups, and says which ranks the run lacks."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import pyarrow as pa

from npuscope.groups import SHORT_KEY_DIGITS, Group, are_ranks, decode_members, ends_in, infer_order
from npuscope.tables.schema import FLAG, INTEGER, TEXT
from npuscope.v1.run_pb2 import Coverage

GROUP_MEMBERS_SCHEMA = pa.schema(
    [("group_key", TEXT), ("role", TEXT), ("local_rank", INTEGER), ("rank", INTEGER), ("declared", FLAG)]
)


def join_groups(views: pa.Table) -> dict[str, Group]:
    """`views` are the rows of the `groups` table. A group is also found under each short form of its key."""
    by_key: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for view in views.to_pylist():
        by_key[view["group_key"]].append(view)
    whole_keys = {key: _whole_key(key, by_key) for key in by_key}
    shared: dict[str, list[dict[str, Any]]] = defaultdict(list)
    for key, rows in by_key.items():
        shared[whole_keys[key]] += rows
    joined = {key: _join_views(key, rows, is_only_group=len(shared) == 1) for key, rows in shared.items()}
    joined = _completed_from_siblings(joined)
    return {key: joined[whole_keys[key]] for key in sorted(by_key)}


def _completed_from_siblings(groups: Mapping[str, Group]) -> dict[str, Group]:
    """A group with one known member is spaced like others of its size, if one spacing fills it with absent ranks."""
    captured = {rank for group in groups.values() for rank in group.captured}
    strides: dict[int, set[int]] = defaultdict(set)
    for group in groups.values():
        if len(known := [rank for rank in group.order if rank is not None]) == len(group.order) > 1:
            strides[len(known)].add(known[1] - known[0])
    completed = dict(groups)
    for key, group in groups.items():
        places = [(local, rank) for local, rank in enumerate(group.order) if rank is not None]
        if len(places) == 1 < len(group.order):
            ((local, rank),), size = places, len(group.order)
            orders = [tuple(rank + (each - local) * stride for each in range(size)) for stride in strides[size]]
            fitting = [order for order in orders if are_ranks(order) and captured.intersection(order) == {rank}]
            if len(fitting) == 1:
                completed[key] = replace(group, order=fitting[0])
    return completed


def _whole_key(key: str, keys: Collection[str]) -> str:
    """A rank that lost its communication files knows only a key's last digits, and the other ranks know the rest."""
    if len(key) > SHORT_KEY_DIGITS:
        return key
    fitting = [other for other in keys if len(other) > SHORT_KEY_DIGITS and ends_in(other, key)]
    return fitting[0] if len(fitting) == 1 else key


def _join_views(key: str, views: list[dict[str, Any]], *, is_only_group: bool) -> Group:
    role = next((view["role"] for view in views if view["role"]), None)
    captured = frozenset(view["rank"] for view in views)
    if declared := next((view["members"] for view in views if view["members"]), None):
        return Group(key, role, decode_members(declared), captured, declared=True)
    known = {view["local_rank"]: view["rank"] for view in views if view["local_rank"] is not None}
    if not known:
        return Group(key, role, (), captured, declared=False)
    size = max(max(known) + 1, *(view["seen_count"] or 0 for view in views))
    return Group(key, role, infer_order(known, size, is_only_group=is_only_group), captured, declared=False)


def group_members_table(groups: Mapping[str, Group]) -> pa.Table:
    rows = [
        {"group_key": key, "role": group.role, "local_rank": local, "rank": rank, "declared": group.declared}
        for key, group in groups.items()
        for local, rank in (enumerate(group.order) if group.order else ((None, r) for r in sorted(group.captured)))
    ]
    return pa.Table.from_pylist(rows, schema=GROUP_MEMBERS_SCHEMA)


def cover(captured: Collection[int], stated_size: int | None, groups: Mapping[str, Group]) -> Coverage:
    """The job's size is what a capture states, else the least that its groups and rank numbers allow."""
    least_size = max(
        max(captured, default=-1) + 1,
        *(max(max(group.members) + 1, len(group.order)) for group in groups.values()),
        stated_size or 0,
    )
    if stated_size:
        source = Coverage.SIZE_SOURCE_STATED
    elif any(group.order for group in groups.values()):
        source = Coverage.SIZE_SOURCE_INFERRED
    else:
        source = Coverage.SIZE_SOURCE_UNKNOWN
    return Coverage(
        ranks=sorted(captured),
        missing_ranks=sorted(set(range(least_size)).difference(captured)),
        world_size=None if source == Coverage.SIZE_SOURCE_UNKNOWN else least_size,
        size_source=source,
    )
