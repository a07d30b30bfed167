"""Transfers, waits, packet sizes and link totals, from the HCCL tasks."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import MOST_RANKS
from npuscope.intervals import Intervals
from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS, COMM_SIZES, COMM_TASKS, COMM_WAITS, LINKS, TRANSFERS
from npuscope.tables.job import GROUPS
from npuscope_parser.columns import (
    Mask,
    aggregate,
    bounds,
    from_numpy,
    map_labels,
    one_of,
    starts_of_runs,
    take,
    to_numpy,
    where,
    with_known,
)
from npuscope_parser.readers.assembly import CaptureData

_TRANSPORT_OF_LINK = {
    "HCCS": "HCCS",
    "HCCS_SW": "HCCS",
    "PCIE": "PCIE",
    "SIO": "SIO",
    "UB": "UB",
    "UBoE": "UBOE",
    "ON_CHIP": "LOCAL",
}
# Where a trace does not say which RDMA sends carry data, size does: a notify is four bytes.
_RDMA_NOTIFY_BYTES = 4
_CLOSING_TASKS_P2P = 2
_CLOSING_TASKS_COLLECTIVE = 4
# Summed over one rank's groups. A run lists every place, and a few bytes can name the last of many.
_MOST_PLACES = 4 * MOST_RANKS
_LAST = np.iinfo(np.int64).max
_TRANSFER_COLUMNS = ["op_index", "plane", "start_ns", "duration_ns", "local_rank", "peer", "size_bytes"]


def derive_traffic(data: CaptureData) -> None:
    if COMM_TASKS in data.tables and COMM_OPS in data.tables:
        ops, tasks = data.tables[COMM_OPS], data.tables[COMM_TASKS]
        tasks = with_known(tasks, "op_index")
        rdma_transfers, other_tasks = _rdma_transfers(tasks, ops)
        transfers = pa.concat_tables([_sdma_transfers(tasks), rdma_transfers])
        data.tables[TRANSFERS] = transfers
        data.tables[COMM_WAITS] = _longest_waits(other_tasks)
        remote = where(transfers, ~one_of(transfers["transport"], ["LOCAL"]))
        if COMM_SIZES not in data.tables:
            data.tables[COMM_SIZES] = _packet_sizes(remote, ops)
        if LINKS not in data.tables:
            data.tables[LINKS] = _link_totals(transfers, ops)
        _complete_ops(data, tasks, remote)
    if COMM_OPS in data.tables:
        data.fill_in(GROUPS, _groups_in_traffic(data))


def _sdma_transfers(tasks: pa.Table) -> pa.Table:
    is_copy = one_of(tasks["name"], ["Memcpy", "Reduce_Inline", "Ub_Inline_Write", "Ub_Write_Or_Read"])
    copies = where(
        tasks.select([*_TRANSFER_COLUMNS, "link_type"]), is_copy & one_of(tasks["link_type"], _TRANSPORT_OF_LINK)
    )
    columns = {name: copies[name] for name in _TRANSFER_COLUMNS}
    transport = map_labels(copies["link_type"], _TRANSPORT_OF_LINK.get)
    return TRANSFERS.of(columns | {"transport": transport, "peer": pc.coalesce(copies["peer"], copies["local_rank"])})


def _rdma_transfers(tasks: pa.Table, ops: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The transfers, and the tasks that are part of none.

    Posting a payload takes no time, so a run of them lasts until the tasks that confirm it have ended. A wait among
    those is time on the wire, not time lost to a late peer.
    """
    payload = _is_payload(tasks)
    if not payload.any():
        return TRANSFERS.empty(), tasks
    tasks = tasks.select([*_TRANSFER_COLUMNS, "name"])
    order = np.lexsort([to_numpy(tasks[name], _LAST) for name in ("start_ns", "plane", "op_index")])
    tasks, payload = take(tasks, order), payload[order]
    op, plane = to_numpy(tasks["op_index"]), to_numpy(tasks["plane"])
    lane = np.cumsum(starts_of_runs(op, plane))
    continues = np.concatenate([[False], payload[1:] & payload[:-1] & (lane[1:] == lane[:-1])])
    first, last = np.flatnonzero(payload & ~continues), np.flatnonzero(payload & ~np.roll(continues, -1))
    closing_count = np.where(np.asarray(ops["is_p2p"])[op[first]], _CLOSING_TASKS_P2P, _CLOSING_TASKS_COLLECTIVE)
    last_of_lane = np.searchsorted(lane, lane[last], side="right") - 1
    before_next_run = np.append(first[1:] - 1, len(tasks) - 1)
    closing = np.minimum(last + closing_count, np.minimum(last_of_lane, before_next_run))
    starts, ends = bounds(tasks)
    sent = np.concatenate([[0], np.cumsum(to_numpy(tasks["size_bytes"], 0))])
    transfers = TRANSFERS.of(
        {name: take(tasks[name], first) for name in ("op_index", "plane", "start_ns", "local_rank", "peer")}
        | {
            "duration_ns": ends[closing] - starts[first],
            "size_bytes": sent[last + 1] - sent[first],
            "transport": pa.repeat("RDMA", len(first)),
        }
    )
    is_other = Intervals.union_of(first, closing + 1).covered(np.arange(len(tasks)), np.arange(len(tasks)) + 1) == 0
    return transfers, where(tasks, is_other)


def _is_payload(tasks: pa.Table) -> Mask:
    is_large_send = one_of(tasks["name"], ["RDMASend"]) & (to_numpy(tasks["size_bytes"]) > _RDMA_NOTIFY_BYTES)
    is_untyped: Mask = np.asarray(tasks["rdma_type"].is_null())
    return one_of(tasks["rdma_type"], ["RDMA_SEND_PAYLOAD"]) | (is_large_send & is_untyped)


def _has_peer(tasks: pa.Table) -> Mask:
    own, peers = to_numpy(tasks["local_rank"]), to_numpy(tasks["peer"])
    return np.asarray((own >= 0) & (peers >= 0) & (peers != own))


def _longest_waits(tasks: pa.Table) -> pa.Table:
    rows = np.flatnonzero(one_of(tasks["name"], ["Notify_Wait"]) & _has_peer(tasks))
    op, peer, duration = (to_numpy(tasks[name])[rows] for name in ("op_index", "peer", "duration_ns"))
    order = np.lexsort((-duration, peer, op))
    longest = order[starts_of_runs(op[order], peer[order])]
    return COMM_WAITS.of(take(tasks.select(["op_index", "peer", "start_ns", "duration_ns"]), rows[longest]))


def _packet_sizes(transfers: pa.Table, ops: pa.Table) -> pa.Table:
    packets = transfers.rename_columns({"size_bytes": "packet_bytes", "start_ns": "packet_count"})
    sizes = aggregate(packets, ["op_index", "transport", "packet_bytes"], packet_count="count", duration_ns="sum")
    own_ops = ops.select(["name", "start_ns"]).take(sizes["op_index"])
    return COMM_SIZES.of(
        sizes.append_column("op_name", own_ops["name"]).append_column("op_start_ns", own_ops["start_ns"])
    )


def _link_totals(transfers: pa.Table, ops: pa.Table) -> pa.Table:
    of_op = {"step": ops["step"], "group_key": ops["group_key"], "op_type": pc.utf8_lower(ops["op_type"])}
    for name, column in of_op.items():
        transfers = transfers.append_column(name, column.take(transfers["op_index"]))
    keys = [*of_op, "local_rank", "peer", "transport"]
    return LINKS.of(aggregate(transfers, keys, size_bytes="sum", duration_ns="sum"))


def _complete_ops(data: CaptureData, tasks: pa.Table, transfers: pa.Table) -> None:
    """Each op's bytes, and the peer of a point-to-point op that has only one."""
    ops = data.tables[COMM_OPS]
    moved = np.bincount(to_numpy(transfers["op_index"]), to_numpy(transfers["size_bytes"], 0), minlength=len(ops))
    has_peer = _has_peer(tasks)
    op, peers = to_numpy(tasks["op_index"])[has_peer], to_numpy(tasks["peer"])[has_peer]
    only_peer = np.full(len(ops), -1)
    only_peer[op] = peers
    only_peer[op[only_peer[op] != peers]] = -1
    data.update(
        COMM_OPS,
        size_bytes=pc.coalesce(ops["size_bytes"], pa.array(moved.astype(np.int64))),
        peer=pc.coalesce(ops["peer"], pc.if_else(ops["is_p2p"], from_numpy(only_peer), None)),
    )


def _groups_in_traffic(data: CaptureData) -> pa.Table:
    """Every group that an op used, with this rank's place in it and the highest place that its traffic names."""
    ops, tasks = data.tables[COMM_OPS], data.get(COMM_TASKS)
    ends = ["local_rank", "peer"]
    nobody = pa.nulls(len(ops), pa.int64())
    sightings = pa.concat_tables(
        [
            data.get(LINKS).select([*ends, "group_key"]),
            tasks.select(ends).append_column("group_key", ops["group_key"].take(tasks["op_index"])),
            pa.table({"local_rank": nobody, "peer": ops["peer"], "group_key": ops["group_key"]}),
        ]
    )
    seen = aggregate(with_known(sightings, "group_key"), ["group_key"], local_rank="max", peer="max")
    seen_count = pc.add(pc.max_element_wise(seen["local_rank"], seen["peer"]), 1)
    if (pc.sum(seen_count).as_py() or 0) > _MOST_PLACES:
        data.problems.append(("", phrase("many_places", limit=_MOST_PLACES)))
        return GROUPS.of(seen.select(["group_key"]))
    return GROUPS.of(seen.drop_columns("peer").append_column("seen_count", seen_count))
