"""Finds links that are slower than peer links: those of one transport that carry like messages."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa

from npuscope.model.steps.selection import shared_steps
from npuscope.store.run_data import RunData
from npuscope.tables.communication import LINKS

# A link is slow below this share of its peer links' speed. Only the replay says whether that matters.
SLOW_SPEED_RATIO = 0.88

_SIZED = """
WITH op_counts AS (
    SELECT rank, group_key, count(*) AS op_count FROM comm_ops WHERE step IN (SELECT unnest($steps)) GROUP BY ALL
), totals AS (
    SELECT links.rank, member.rank AS peer_rank, links.group_key, transport, op_type,
        sum(size_bytes) AS size_bytes, sum(duration_ns) AS duration_ns
    FROM links JOIN group_members member ON member.group_key = links.group_key AND member.local_rank = links.peer
    WHERE transport <> 'LOCAL' AND step IN (SELECT unnest($steps)) AND member.rank <> links.rank
    GROUP BY ALL HAVING sum(duration_ns) > 0
), sized AS (
    SELECT *, size_bytes / duration_ns AS speed,
        floor(log(4, least(size_bytes / coalesce(op_count, 1), $saturating_bytes))) AS size_class
    FROM totals LEFT JOIN op_counts USING (rank, group_key)
    WHERE size_bytes / coalesce(op_count, 1) >= $least_bytes
)
"""
# The median is the norm, unless the quickest fifth, and at least two, are far above it.
_COMPARED_LINKS = f"""{_SIZED}, spreads AS (
    SELECT transport, op_type, size_class, -quantile_disc(-speed, 0.5) AS median_speed,
        least(quantile_disc(speed, 0.8), max(speed, 2)[2]) AS quick_speed, quantile_cont(speed, [0.75, 0.9]) AS above
    FROM sized GROUP BY ALL HAVING count(DISTINCT (rank, peer_rank)) > 1
), usual AS (
    SELECT *, if(median_speed < $slow_median_ratio * quick_speed, quick_speed, median_speed) AS usual_speed,
        if(usual_speed > median_speed, above[2], above[1]) - usual_speed AS deviation
    FROM spreads
), compared AS (
    SELECT rank, peer_rank, group_key, transport, sum(size_bytes)::BIGINT AS size_bytes,
        sum(duration_ns)::BIGINT AS duration_ns, sum(size_bytes / usual_speed)::BIGINT AS usual_duration_ns,
        max(CASE WHEN like_count >= $least_like_count THEN deviation / usual_speed ELSE 0 END) AS deviation_ratio,
        if(max(size_class) < log(4, $small_bytes), least($speed_ratio, $small_speed_ratio), $speed_ratio) AS speed_ratio
    FROM (SELECT *, count(*) OVER (PARTITION BY transport, op_type, size_class) AS like_count FROM sized)
    JOIN usual USING (transport, op_type, size_class) GROUP BY ALL
)
SELECT * EXCLUDE (deviation_ratio, speed_ratio),
    usual_duration_ns < least(speed_ratio, greatest(1 - $deviations * deviation_ratio, $sure_ratio)) * duration_ns
        AS is_below_peers
FROM compared ORDER BY duration_ns - usual_duration_ns DESC, rank, peer_rank, group_key
"""
_LONE_LINKS = f"""{_SIZED}, lone AS (
    SELECT * FROM sized QUALIFY count(DISTINCT (least(rank, peer_rank), greatest(rank, peer_rank)))
        OVER (PARTITION BY transport, op_type, size_class) = 1
)
SELECT rank, peer_rank, sum(duration_ns)::BIGINT AS duration_ns FROM lone GROUP BY ALL
"""
# Per rank, group and transport: how much longer its worst op in twelve take than at the median op's speed.
_WORST_OPS = """
WITH sized AS (
    SELECT rank, group_key, transport, op_index, sum(packet_bytes * packet_count) AS moved_bytes,
        sum(comm_sizes.duration_ns) AS transit_ns
    FROM comm_sizes JOIN comm_ops USING (rank, op_index)
    WHERE rank IN (SELECT unnest($ranks)) AND step IN (SELECT unnest($steps))
    GROUP BY ALL HAVING moved_bytes >= $least_bytes
), usual AS (
    SELECT rank, group_key, transport, quantile_disc(transit_ns / moved_bytes, 0.5) AS ns_per_byte
    FROM sized GROUP BY ALL HAVING count(*) >= $least_op_count
)
SELECT rank, group_key, transport,
    list_sum(list_sort(list(transit_ns - moved_bytes * ns_per_byte), 'DESC')[:1 + count(*) // 12]) AS excess_ns
FROM sized JOIN usual USING (rank, group_key, transport) GROUP BY ALL
"""
# Among this many ops or more, the worst are mishaps, not a slow link, if they hold this share of its excess time.
_LEAST_OP_COUNT = 2
_ONE_OP_RATIO = 0.6
# Smaller messages measure latency, and larger ones all run at the link's full speed.
_SIZES = {"least_bytes": 4 * 1024, "saturating_bytes": 16 * 1024 * 1024}
_LIMITS = {
    **_SIZES,
    "speed_ratio": SLOW_SPEED_RATIO,
    # Where there are enough peer links to know their scatter, a slow one must stand this many deviations out.
    # The scatter is that of the faster half, as the slower one may be all faults.
    "least_like_count": 8,
    "deviations": 6,
    # Below this share of the usual speed, a link is slow however the others scatter.
    "sure_ratio": 0.55,
    "slow_median_ratio": 0.7,
    # Messages below this size, as in decoding, take such uneven times that a slow link must be far slower.
    "small_bytes": 256 * 1024,
    "small_speed_ratio": 0.67,
}


@dataclass(frozen=True)
class SlowLink:
    """One direction of a link, in one group."""

    rank: int
    peer_rank: int
    group_key: str
    transport: str
    size_bytes: int
    duration_ns: int
    # What peer links would have needed for the same traffic.
    usual_duration_ns: int

    @property
    def ends(self) -> frozenset[int]:
        return frozenset((self.rank, self.peer_rank))

    @property
    def excess_ns(self) -> int:
        return self.duration_ns - self.usual_duration_ns

    @property
    def excess_ratio(self) -> float:
        return self.excess_ns / max(self.usual_duration_ns, 1)

    @property
    def gigabytes_per_second(self) -> float:
        return self.size_bytes / self.duration_ns

    @property
    def usual_gigabytes_per_second(self) -> float:
        return self.size_bytes / self.usual_duration_ns


def link_speeds(run: RunData) -> pa.Table:
    """The view `link_speeds`, the link that loses most time first. Get it through `run.derived`."""
    steps = shared_steps(run)
    links = run.query(_COMPARED_LINKS, {"steps": steps, **_LIMITS})
    is_below = np.asarray(links["is_below_peers"].fill_null(False), bool)
    is_stalled = np.zeros(len(links), bool)
    if below := _as_links(links.filter(is_below)):
        parameters = {"steps": steps, "ranks": sorted({link.rank for link in below}), "least_op_count": _LEAST_OP_COUNT}
        rows = run.rows(_WORST_OPS, parameters | {"least_bytes": _SIZES["least_bytes"]})
        worst_ns = {(row.rank, row.group_key, row.transport): row.excess_ns for row in rows}
        is_stalled[is_below] = [
            worst_ns.get((link.rank, link.group_key, link.transport), 0) > _ONE_OP_RATIO * link.excess_ns
            for link in below
        ]
    links = links.drop_columns("is_below_peers").append_column("is_slow", pa.array(is_below & ~is_stalled))
    return links.append_column("is_stalled", pa.array(is_stalled))


def slow_links(run: RunData) -> list[SlowLink]:
    """The links that are slow throughout, the one that loses most time first."""
    return _links_where(run, "is_slow")


def stalled_links(run: RunData) -> list[SlowLink]:
    """The links that only seem slow because one transfer stalled."""
    return _links_where(run, "is_stalled")


def _links_where(run: RunData, column: str) -> list[SlowLink]:
    if not run.ranks_with(LINKS):
        return []
    links = run.derived(link_speeds)
    return _as_links(links.filter(links[column]))


def _as_links(rows: pa.Table) -> list[SlowLink]:
    return [SlowLink(**row) for row in rows.select([field.name for field in fields(SlowLink)]).to_pylist()]


def ranks_on_lone_links(run: RunData, steps: Sequence[int], least_duration_ns: float = 0) -> list[int]:
    """The ends of busy links that have no peer link to be compared with."""
    links = run.rows(_LONE_LINKS, {"steps": list(steps), **_SIZES})
    return sorted(
        {end for link in links if link.duration_ns > least_duration_ns for end in (link.rank, link.peer_rank)}
    )
