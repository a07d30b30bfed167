"""Communication, with the time that moves data told apart from the time that waits for other ranks."""

import numpy as np

from npuscope.model.collectives.fused import COMPUTING_TYPES, EXPERT_TYPES
from npuscope.model.replay.sources import Source, transfers_of
from npuscope.model.steps.grids import Grid, Mask
from npuscope.store.run_data import RunData
from npuscope_advisor.views.rows import Rows

# A group without a role is tensor-parallel if it lies within one block of `tp_size` neighbours.
# The ends of a slow link leave a collective last, so the member that leaves first shows what its transfer needs.
_COLLECTIVES = f"""
WITH blocks AS (
    SELECT group_key, count(rank) > 1 AND count(DISTINCT rank // (SELECT max(tp_size) FROM ranks)) = 1 AS is_in_one
    FROM group_members WHERE role IS NULL GROUP BY group_key
), needs AS (
    SELECT instance, min(transfer_ns) AS needed_ns FROM op_waits GROUP BY instance
)
SELECT rank, step, op_type AS name, group_key,
    op_type IS NOT DISTINCT FROM 'customAllReduce' OR coalesce(starts_with(role, 'tp'), is_in_one, false)
        AS is_tensor_parallel,
    coalesce(lower(op_type) LIKE 'alltoall%' OR op_type IN {EXPERT_TYPES}, false) AS is_exchange,
    coalesce(group_key IN (SELECT group_key FROM link_speeds WHERE is_slow), false) AS has_slow_link,
    count(*) AS call_count, sum(duration_ns)::BIGINT AS total_ns, sum(transfer_ns)::BIGINT AS transfer_ns,
    sum(coalesce(needed_ns, transfer_ns) * exposed_ratio)::BIGINT AS exposed_transfer_ns,
    sum(wait_ns * exposed_ratio)::BIGINT AS waiting_ns
FROM op_waits LEFT JOIN needs USING (instance) LEFT JOIN groups USING (rank, group_key)
LEFT JOIN blocks USING (group_key)
WHERE NOT is_p2p AND coalesce(op_type, '') NOT IN {COMPUTING_TYPES} GROUP BY ALL ORDER BY ALL
"""
# Packets run side by side on several links, so `exposed_ns` scales their time down to the op's.
_PACKETS = """
WITH moving AS (SELECT rank, op_index, sum(duration_ns) AS moving_ns FROM comm_sizes GROUP BY ALL)
SELECT rank, step, op_type AS name, transport, packet_bytes, group_key, exposed_ratio < 0.5 AS is_overlapped,
    format('{:,} B over {}', packet_bytes, transport) AS detail,
    least(floor(log2(packet_bytes) / 2), 11) AS size_class,
    dense_rank() OVER (ORDER BY rank, group_key, transport, size_class) AS family,
    dense_rank() OVER (ORDER BY transport, size_class) AS job_family,
    median(packet_bytes * sum(packet_count) / sum(comm_sizes.duration_ns)) OVER (PARTITION BY transport, packet_bytes)
        AS usual_speed,
    sum(packet_count)::BIGINT AS call_count, sum(comm_sizes.duration_ns)::BIGINT AS total_ns,
    sum(comm_sizes.duration_ns * least(transfer_ns / moving_ns, 1) * exposed_ratio)::BIGINT AS exposed_ns
FROM comm_sizes JOIN op_waits USING (rank, op_index) JOIN moving USING (rank, op_index)
WHERE packet_bytes > 0 AND packet_count > 0 AND comm_sizes.duration_ns > 0 AND transport <> 'LOCAL'
GROUP BY rank, step, op_type, transport, packet_bytes, group_key, is_overlapped ORDER BY ALL
"""


def collectives(run: RunData) -> Rows:
    """By op type and group. A kernel that is fused with a matrix product is left out, as it computes too."""
    return Rows.query(run, _COLLECTIVES)


def packets(run: RunData) -> Rows:
    """By op type and size.

    A `family` has one rank, group and transport, and sizes of one order or over 4 MiB. A `job_family` joins
    those of all ranks and groups.
    """
    return Rows.query(run, _PACKETS)


def exposed_transfers(ops: Rows) -> Rows:
    """These collectives, with only their exposed transfer as their time. A slow link is a cause of its own."""
    table = ops.where(ops["has_slow_link"] == 0).table.drop_columns("total_ns")
    return Rows(ops.steps, table.rename_columns({"exposed_transfer_ns": "total_ns"}))


def transfers_in(rows: Rows) -> Source:
    """The transfers of the ops that these rows are about."""
    op_types, group_keys = (rows.table[name].drop_null().unique().to_pylist() for name in ("name", "group_key"))
    return transfers_of(op_types, group_keys)


def is_rdma(rows: Rows) -> Mask:
    return np.asarray(np.asarray(rows.table["transport"]) == "RDMA", bool)


def size_bytes(rows: Rows) -> Grid:
    return rows["packet_bytes"] * rows["call_count"]


def speed(rows: Rows) -> float:
    """In GB/s, which is bytes per nanosecond."""
    return float(size_bytes(rows).sum() / max(rows["total_ns"].sum(), 1))


def family_speeds(rows: Rows, baseline: Mask, column: str = "family") -> Grid:
    """For each row, the GB/s of the baseline rows in its family; NaN where there are none."""
    family = rows[column].astype(np.int64)
    moved, taken = (np.bincount(family, values * baseline) for values in (size_bytes(rows), rows["total_ns"]))
    return np.asarray((moved / np.where(taken > 0, taken, np.nan))[family])


def lost_share(rows: Rows, speeds: Grid) -> Grid:
    """The share of each row's time that it would not take at these GB/s."""
    return np.maximum(np.nan_to_num(1 - size_bytes(rows) / speeds / rows["total_ns"]), 0)
