"""A run's communication ops as arrays, ordered by rank and start."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import Group
from npuscope.model.arrays import Flags, Ids, Values, group_ids, group_max, group_sum, lower_median, ratio
from npuscope.store.run_data import RunData
from npuscope.tables.kernel_kinds import FUSED_COLLECTIVES

# The group of a fused kernel, until `assign_fused_groups` has found it.
NO_GROUP = -1

_OPS = """
SELECT rank, op_index, step, group_key, name, lower(coalesce(op_type, '')) AS op_type, is_p2p, peer,
    start_ns, duration_ns, coalesce(element_count, size_bytes) AS size, overlapped_ns AS compute_during_ns,
    compute_before_ns, idle_before_ns, dataloader_before_ns, gc_before_ns, op_context.* EXCLUDE (rank, op_index)
FROM comm_ops LEFT JOIN op_context USING (rank, op_index)
WHERE step IN (SELECT unnest($steps)) AND start_ns IS NOT NULL AND duration_ns >= 0
    AND (group_key IS NOT NULL OR op_type IN (SELECT unnest($fused)))
    AND rank IN (SELECT rank FROM steps WHERE step IN (SELECT unnest($steps)))
"""
_STEP_TOTALS = """
SELECT sum(computing_ns)::DOUBLE AS compute, sum(free_ns)::DOUBLE AS free, (max(end_ns) - origin_ns)::DOUBLE AS finish
FROM steps JOIN (SELECT unnest($ranks) AS rank, unnest($origins) AS origin_ns) USING (rank)
WHERE step IN (SELECT unnest($steps)) GROUP BY rank, origin_ns ORDER BY rank
"""
# An export's files disagree on an op's times by some microseconds.
_STAMP_ERROR_NS = 50_000


@dataclass(frozen=True, eq=False)
class Spent:
    """Per op: the time that its rank spent on one activity."""

    # Since the rank's previous op started.
    before: Values
    during: Values

    def __getitem__(self, rows: Flags) -> Spent:
        return Spent(self.before[rows], self.during[rows])


@dataclass(frozen=True, eq=False)
class Members:
    """The ranks that ran an op. A `member` is an index into these arrays."""

    ranks: Ids
    # A member's times count from here, so that a float holds them.
    origin_ns: Ids
    # When its last step ended.
    finish: Values
    # Whether compute and idle time are placed between its ops, rather than spread evenly from its step totals.
    has_timeline: Flags
    # Whether its compute time is known at all.
    has_compute: Flags
    has_host_spans: Flags
    compute_total: Values

    def __len__(self) -> int:
        return len(self.ranks)


@dataclass(frozen=True, eq=False)
class Ops:
    """Each array has one value per op. The tables `comm_ops` and `op_context` say what the times mean."""

    members: Members
    # What `group` and `op_type` index.
    groups: Sequence[Group]
    op_types: Sequence[str]
    member: Ids
    op_index: Ids
    step: Ids
    group: Ids
    name: Ids
    op_type: Ids
    is_p2p: Flags
    # The global rank at the other end of a point-to-point op, or -1.
    peer: Ids
    # Elements, else bytes; NaN if unknown.
    size: Values
    start: Values
    duration: Values
    idle_before: Values
    compute: Spent
    attention: Spent
    expert: Spent
    dataloader: Spent
    gc: Spent
    # These are NaN where they are unknown.
    gap_before_end: Values
    gap_after_end: Values
    queued: Values
    launching: Values

    def __len__(self) -> int:
        return len(self.member)

    @cached_property
    def rank(self) -> Ids:
        return self.members.ranks[self.member]

    @cached_property
    def end(self) -> Values:
        return self.start + self.duration

    @cached_property
    def stream(self) -> Ids:
        """A number for each rank in each group. A rank runs the ops of one group in order."""
        return group_ids(self.member, self.group)

    @cached_property
    def first(self) -> Ids:
        """Per member: its first op."""
        return np.searchsorted(self.member, np.arange(len(self.members)))

    @cached_property
    def begin(self) -> Values:
        """Per member: when it began the work that leads up to its first op."""
        return np.asarray((self.start - self.compute.before - self.idle_before)[self.first])

    def has_type(self, *op_types: str) -> Flags:
        """Whether each op has one of these types, in any case."""
        return np.isin(self.op_types, [each.lower() for each in op_types])[self.op_type]

    def only(self, kept: Flags) -> Ops:
        """A shorter window, in which each member must keep an op. Each begins and finishes with an op."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        per_op: dict[str, Any] = {name: v[kept] for name, v in values.items() if isinstance(v, np.ndarray | Spent)}
        ops = replace(self, **per_op)
        # The work before the first op was captured whole on some ranks only.
        for spent in (ops.compute, ops.attention, ops.expert, ops.dataloader, ops.gc):
            spent.before[ops.first] = 0
        ops.idle_before[ops.first] = 0
        finish, compute_total = group_max(ops.member, ops.end), group_sum(ops.member, ops.compute.before)
        return replace(ops, members=replace(self.members, finish=finish, compute_total=compute_total))


class _Columns:
    """The columns of the query, in the order of the ops."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self._order = np.argsort(_integers(table["rank"]) << 32 | _integers(table["op_index"]), kind="stable")

    def integers(self, name: str) -> Ids:
        return _integers(self._table[name])[self._order]

    def reals(self, name: str) -> Values:
        return np.asarray(self._table[name].cast(pa.float64(), safe=False))[self._order]

    def labels(self, name: str) -> tuple[Ids, list[str]]:
        encoded = self._table[name].combine_chunks().dictionary_encode()
        return _integers(encoded.indices)[self._order], encoded.dictionary.to_pylist()

    def spent(self, activity: str) -> Spent:
        return Spent(*(np.nan_to_num(self.reals(f"{activity}_{when}_ns")) for when in ("before", "during")))


def load_ops(run: RunData, steps: Sequence[int]) -> Ops | None:
    table = run.query(_OPS, {"steps": list(steps), "fused": list(FUSED_COLLECTIVES)})
    if not len(table):
        return None
    columns = _Columns(table)
    rank, start_ns = columns.integers("rank"), columns.integers("start_ns")
    is_first = np.append(True, rank[1:] != rank[:-1])
    member = np.cumsum(is_first) - 1
    start = (start_ns - start_ns[is_first][member]).astype(np.float64)
    duration = _without_slight_overlaps(member, start, columns.reals("duration_ns"))
    members, free_total = _load_members(run, steps, columns, is_first, group_max(member, start + duration))
    compute, idle = columns.spent("compute"), columns.reals("idle_before_ns")
    spread_compute, spread_idle = _spread_totals(members, free_total, member, start, start + duration)
    has_timeline, queued = members.has_timeline[member], columns.reals("queued_ns")
    # A device can be busy with work from before the capture. The time that its first op was queued then is no idling.
    idle[is_first] = np.fmin(idle, np.maximum(compute.before + idle - queued, 0))[is_first]
    (op_type, op_types), (group, groups) = columns.labels("op_type"), _groups(run, *columns.labels("group_key"))
    return Ops(
        members=members,
        groups=groups,
        op_types=op_types,
        member=member,
        op_index=columns.integers("op_index"),
        step=np.searchsorted(steps, columns.integers("step")),
        group=group,
        name=columns.labels("name")[0],
        op_type=op_type,
        is_p2p=columns.integers("is_p2p") == 1,
        peer=_global_peers(groups, group, rank, columns.integers("peer")),
        size=columns.reals("size"),
        start=start,
        duration=duration,
        idle_before=np.where(has_timeline, idle, spread_idle),
        compute=Spent(np.where(has_timeline, compute.before, spread_compute), compute.during),
        attention=columns.spent("attention"),
        expert=columns.spent("expert"),
        dataloader=columns.spent("dataloader"),
        gc=columns.spent("gc"),
        gap_before_end=columns.reals("gap_before_end_ns"),
        gap_after_end=columns.reals("gap_after_end_ns"),
        queued=queued,
        launching=columns.reals("launching_ns"),
    )


def _load_members(
    run: RunData, steps: Sequence[int], columns: _Columns, is_first: Flags, last_end: Values
) -> tuple[Members, Values]:
    """Also returns each member's idle time in its steps."""
    ranks, origin_ns = columns.integers("rank")[is_first], columns.integers("start_ns")[is_first]
    totals = run.query(_STEP_TOTALS, {"steps": list(steps), "ranks": ranks.tolist(), "origins": origin_ns.tolist()})
    compute_total, free_total, step_end = map(np.asarray, totals.columns)
    after_last_op = np.maximum(step_end - last_end, 0)
    has_timeline = ~np.isnan(columns.reals("compute_before_ns")[is_first])
    members = Members(
        ranks=ranks,
        origin_ns=origin_ns,
        finish=last_end + np.where(np.isnan(after_last_op), np.nan_to_num(lower_median(after_last_op)), after_last_op),
        has_timeline=has_timeline,
        has_compute=has_timeline | ~np.isnan(compute_total),
        has_host_spans=~np.isnan(columns.reals("dataloader_before_ns")[is_first]),
        compute_total=np.nan_to_num(compute_total),
    )
    return members, free_total


def _spread_totals(members: Members, free: Values, member: Ids, start: Values, end: Values) -> tuple[Values, Values]:
    """Per op: the compute and the idle time before it, if each gap between ops has its rank's overall share of both."""
    is_first, apart = np.diff(member, prepend=-1) != 0, member * (end.max() + 1)
    busy_until = np.maximum.accumulate(end + apart) - apart
    gap = np.where(is_first, 0, np.maximum(start - np.roll(busy_until, 1), 0))
    # The work that lies neither between ops nor after them came before the first.
    work, after_last_op = members.compute_total + free, members.finish - group_max(member, end)
    gap[is_first] = np.nan_to_num(np.maximum(work - group_sum(member, gap) - after_last_op, 0))
    compute = gap * ratio(members.compute_total, work)[member]
    return compute, gap - compute


def _integers(column: pa.Array | pa.ChunkedArray) -> Ids:
    return np.asarray(pc.fill_null(column.cast(pa.int64()), -1))


def _groups(run: RunData, key: Ids, keys: Sequence[str]) -> tuple[Ids, list[Group]]:
    """Each op's index into the groups that ran an op, and those groups."""
    whole_keys = sorted({run.groups[each].key for each in keys})
    places = {whole_key: place for place, whole_key in enumerate(whole_keys)}
    group = np.array([*(places[run.groups[each].key] for each in keys), NO_GROUP])[key]
    return group, [run.groups[each] for each in whole_keys]


def _without_slight_overlaps(member: Ids, start: Values, duration: Values) -> Values:
    """Ends an op where another starts just before its end. Else that one would seem not to have waited for it."""
    apart = member * ((start + duration).max() + 1)
    last_to_start = np.searchsorted(start + apart, start + duration + apart, side="right") - 1
    until_then = start[last_to_start] - start
    return np.where(duration - until_then < np.minimum(_STAMP_ERROR_NS, until_then), until_then, duration)


def _global_peers(groups: Sequence[Group], group: Ids, rank: Ids, local_peer: Ids) -> Ids:
    """In a group of two, the peer is known without being recorded."""
    # The last size is that of NO_GROUP.
    sizes = np.array([*(len(each.order) for each in groups), 0])
    orders = np.array([-1 if rank is None else rank for each in groups for rank in each.order] + [-1, -1])
    first = (np.cumsum(sizes) - sizes)[group]
    recorded = orders[np.where((local_peer >= 0) & (local_peer < sizes[group]), first + local_peer, -1)]
    other = np.where(orders[first] == rank, orders[first + 1], orders[first])
    return np.where((recorded < 0) & (sizes[group] == 2), other, recorded)
