"""Communication, with the time that moves data told apart from the time that waits for other ranks."""

import numpy as np

from npuscope.model.steps.grids import Grid, Mask
from npuscope.store.run_data import RunData
from npuscope_advisor.views.rows import Rows

# An op transfers for no longer than its last member to arrive takes, nor than its packets take one after another.
# The export's transit time is closer, unless it is from a plane that carried next to nothing.
_OPS = """
WITH moving AS (SELECT rank, op_index, sum(duration_ns) AS moving_ns FROM comm_sizes GROUP BY ALL),
ops AS (
    SELECT rank, step, op_index, op_type, group_key, is_p2p, duration_ns, moving_ns,
        least(
            CASE WHEN is_p2p THEN duration_ns ELSE min(duration_ns) OVER (PARTITION BY step, group_key, name) END,
            moving_ns,
            CASE WHEN 16 * transit_ns >= moving_ns THEN transit_ns END
        ) AS transfer_ns,
        1 - coalesce(overlapped_ns / nullif(duration_ns, 0), 0) AS exposed_share
    FROM comm_ops LEFT JOIN moving USING (rank, op_index)
)
"""
# A group without a role is tensor-parallel if it lies within one block of `tp_size` neighbours.
_COLLECTIVES = f"""{_OPS}, blocks AS (
    SELECT group_key, count(rank) > 1 AND count(DISTINCT rank // (SELECT max(tp_size) FROM ranks)) = 1 AS is_in_one
    FROM group_members WHERE role IS NULL GROUP BY group_key
)
SELECT rank, step, op_type AS name, coalesce(starts_with(role, 'tp'), is_in_one, false) AS is_tensor_parallel,
    count(*) AS call_count, sum(duration_ns)::BIGINT AS total_ns,
    sum(transfer_ns)::BIGINT AS transfer_ns, sum((transfer_ns * exposed_share)::BIGINT)::BIGINT AS exposed_transfer_ns,
    sum(((duration_ns - transfer_ns) * exposed_share)::BIGINT)::BIGINT AS waiting_ns
FROM ops LEFT JOIN groups USING (rank, group_key) LEFT JOIN blocks USING (group_key)
WHERE NOT is_p2p GROUP BY ALL ORDER BY ALL
"""
# Packets run side by side on several links, so `exposed_ns` scales their time down to the op's.
_PACKETS = f"""{_OPS}
SELECT rank, step, op_type AS name, transport, packet_bytes, group_key, exposed_share < 0.5 AS is_overlapped,
    format('{{:,}} B over {{}}', packet_bytes, transport) AS detail,
    least(floor(log2(packet_bytes) / 2), 11) AS size_class,
    dense_rank() OVER (ORDER BY rank, group_key, transport, size_class) AS family,
    dense_rank() OVER (ORDER BY transport, size_class) AS job_family,
    median(packet_bytes * sum(packet_count) / sum(comm_sizes.duration_ns)) OVER (PARTITION BY transport, packet_bytes)
        AS usual_speed,
    sum(packet_count)::BIGINT AS call_count, sum(comm_sizes.duration_ns)::BIGINT AS total_ns,
    sum((comm_sizes.duration_ns * transfer_ns::DOUBLE / moving_ns * exposed_share)::BIGINT)::BIGINT AS exposed_ns
FROM comm_sizes JOIN ops USING (rank, op_index)
WHERE packet_bytes > 0 AND packet_count > 0 AND comm_sizes.duration_ns > 0 AND transport <> 'LOCAL'
GROUP BY rank, step, op_type, transport, packet_bytes, group_key, is_overlapped ORDER BY ALL
"""


def collectives(run: RunData) -> Rows:
    """By op type."""
    return Rows.query(run, _COLLECTIVES)


def packets(run: RunData) -> Rows:
    """By op type and size.

    A `family` has one rank, group and transport, and sizes of one order or over 4 MiB. A `job_family` joins
    those of all ranks and groups.
    """
    return Rows.query(run, _PACKETS)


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
