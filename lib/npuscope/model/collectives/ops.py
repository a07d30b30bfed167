"""A run's communication ops as arrays, ordered by rank and start."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import Group
from npuscope.model.arrays import Flags, Ids, Values, group_ids, group_max, group_sum, lower_median, ratio
from npuscope.store.run_data import RunData

_OPS = """
SELECT rank, op_index, step, group_key, name, lower(coalesce(op_type, '')) AS op_type, is_p2p, peer,
    start_ns, duration_ns, coalesce(element_count, size_bytes) AS size,
    overlapped_ns, compute_before_ns, idle_before_ns, dataloader_before_ns, gc_before_ns
FROM comm_ops
WHERE step IN (SELECT unnest($steps)) AND start_ns IS NOT NULL AND duration_ns >= 0 AND group_key IS NOT NULL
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
class Ops:
    """A `member` is a place in `ranks`. Times count from `origin_ns` of the member, so that a float holds them."""

    # One value per member.
    ranks: Ids
    origin_ns: Ids
    # When its last step ended.
    finish: Values
    # Whether compute and idle time are placed between its ops, rather than spread evenly from its step totals.
    has_timeline: Flags
    # Whether its compute time is known at all.
    has_compute: Flags
    has_host_spans: Flags
    compute_total: Values
    # What `group` and `op_type` index.
    groups: Sequence[Group]
    op_types: Sequence[str]
    # One value per op.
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
    overlapped: Values
    compute_before: Values
    idle_before: Values
    dataloader_before: Values
    gc_before: Values

    def __len__(self) -> int:
        return len(self.member)

    @cached_property
    def end(self) -> Values:
        return self.start + self.duration

    @cached_property
    def stream(self) -> Ids:
        """A rank runs the ops of one group in order."""
        return group_ids(self.member, self.group)

    def has_type(self, *words: str) -> Flags:
        """Whether each op's type is one of `words`."""
        return np.isin(self.op_types, words)[self.op_type]


def load_ops(run: RunData, steps: Sequence[int]) -> Ops | None:
    table = run.query(_OPS, {"steps": list(steps)})
    if not len(table):
        return None
    order = np.argsort(_integers(table["rank"]) << 32 | _integers(table["op_index"]), kind="stable")

    def integers(name: str) -> Ids:
        return _integers(table[name])[order]

    def reals(name: str) -> Values:
        return np.asarray(table[name].cast(pa.float64(), safe=False))[order]

    def labels(name: str) -> tuple[Ids, list[str]]:
        encoded = table[name].combine_chunks().dictionary_encode()
        return _integers(encoded.indices)[order], encoded.dictionary.to_pylist()

    rank, start_ns, duration = integers("rank"), integers("start_ns"), reals("duration_ns")
    is_first = np.append(True, rank[1:] != rank[:-1])
    member, ranks, origin_ns = np.cumsum(is_first) - 1, rank[is_first], start_ns[is_first]
    start = (start_ns - origin_ns[member]).astype(np.float64)
    duration = _without_slight_overlaps(member, start, duration)
    totals = run.query(_STEP_TOTALS, {"steps": list(steps), "ranks": ranks.tolist(), "origins": origin_ns.tolist()})
    compute_total, free_total, step_end = map(np.asarray, totals.columns)
    compute, idle, dataloader = reals("compute_before_ns"), reals("idle_before_ns"), reals("dataloader_before_ns")
    has_timeline, last_end = ~np.isnan(compute[is_first]), group_max(member, start + duration)
    tail = np.maximum(step_end - last_end, 0)
    tail = np.where(np.isnan(tail), np.nan_to_num(lower_median(tail)), tail)
    gap = _gaps(member, start, start + duration)
    # Without a timeline, the work that lies neither between ops nor after them came before the first.
    gap[is_first] = np.nan_to_num(np.maximum(compute_total + free_total - group_sum(member, gap) - tail, 0))
    spread_compute = gap * ratio(compute_total, compute_total + free_total)[member]
    (op_type, op_types), (name, _), step = labels("op_type"), labels("name"), np.searchsorted(steps, integers("step"))
    group, groups = _groups(run, *labels("group_key"))
    return Ops(
        ranks=ranks,
        origin_ns=origin_ns,
        finish=last_end + tail,
        has_timeline=has_timeline,
        has_compute=has_timeline | ~np.isnan(compute_total),
        has_host_spans=~np.isnan(dataloader[is_first]),
        compute_total=np.nan_to_num(compute_total),
        groups=groups,
        op_types=op_types,
        member=member,
        op_index=integers("op_index"),
        step=step,
        group=group,
        name=name,
        op_type=op_type,
        is_p2p=integers("is_p2p") == 1,
        peer=_global_peers(groups, group, rank, integers("peer")),
        size=reals("size"),
        start=start,
        duration=duration,
        overlapped=np.nan_to_num(reals("overlapped_ns")),
        compute_before=np.where(np.isnan(compute), spread_compute, compute),
        idle_before=np.where(np.isnan(idle), gap - spread_compute, idle),
        dataloader_before=np.nan_to_num(dataloader),
        gc_before=np.nan_to_num(reals("gc_before_ns")),
    )


def _integers(column: pa.Array | pa.ChunkedArray) -> Ids:
    return np.asarray(pc.fill_null(column.cast(pa.int64()), -1))


def _groups(run: RunData, key: Ids, keys: Sequence[str]) -> tuple[Ids, list[Group]]:
    """The groups that ran an op, and each op's place among them."""
    known = [group for name, group in run.groups.items() if name == group.key]
    places = {group.key: place for place, group in enumerate(known)}
    group = np.array([places[run.groups[each].key] for each in keys])[key]
    is_used = np.bincount(group) > 0
    return (np.cumsum(is_used) - 1)[group], [known[place] for place in np.flatnonzero(is_used)]


def _without_slight_overlaps(member: Ids, start: Values, duration: Values) -> Values:
    """Else the next op would seem to be issued during this one, and all of this one's wait to be the host's delay."""
    until_next = np.where(np.diff(member, append=-1) == 0, np.diff(start, append=0), np.inf)
    is_slight = duration - until_next < np.minimum(_STAMP_ERROR_NS, until_next)
    return np.where(is_slight, np.minimum(duration, until_next), duration)


def _gaps(member: Ids, start: Values, end: Values) -> Values:
    """The time before each op in which no op of its rank ran."""
    apart = member * (end.max() + 1)
    busy_until = np.maximum.accumulate(end + apart) - apart
    return np.where(np.diff(member, prepend=-1) == 0, np.maximum(start - np.roll(busy_until, 1), 0), 0)


def _global_peers(groups: Sequence[Group], group: Ids, rank: Ids, local_peer: Ids) -> Ids:
    """In a group of two, the peer is known without being recorded."""
    sizes = np.array([len(each.order) for each in groups])
    orders = np.array([-1 if rank is None else rank for each in groups for rank in each.order] + [-1, -1])
    first = (np.cumsum(sizes) - sizes)[group]
    recorded = orders[np.where((local_peer >= 0) & (local_peer < sizes[group]), first + local_peer, -1)]
    other = np.where(orders[first] == rank, orders[first + 1], orders[first])
    return np.where((recorded < 0) & (sizes[group] == 2), other, recorded)
