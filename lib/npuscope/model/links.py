"""Finds links that are slower than peer links: those of one transport that carry like messages."""

from collections.abc import Sequence
from dataclasses import dataclass

from npuscope.store.run_data import RunData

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
_SLOW_LINKS = f"""{_SIZED}, spreads AS (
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
        max(CASE WHEN like_count >= $least_like_count THEN deviation / usual_speed ELSE 0 END) AS deviation_ratio
    FROM (SELECT *, count(*) OVER (PARTITION BY transport, op_type, size_class) AS like_count FROM sized)
    JOIN usual USING (transport, op_type, size_class) GROUP BY ALL
)
SELECT * EXCLUDE (deviation_ratio) FROM compared
WHERE usual_duration_ns < least($speed_ratio, 1 - $deviations * deviation_ratio) * duration_ns
ORDER BY duration_ns - usual_duration_ns DESC, rank, peer_rank, group_key
"""
_LONE_LINKS = f"""{_SIZED}, lone AS (
    SELECT * FROM sized QUALIFY count(DISTINCT (least(rank, peer_rank), greatest(rank, peer_rank)))
        OVER (PARTITION BY transport, op_type, size_class) = 1
)
SELECT rank, peer_rank, sum(duration_ns)::BIGINT AS duration_ns FROM lone GROUP BY ALL
"""
# Smaller messages measure latency, and larger ones all run at the link's full speed.
_SIZES = {"least_bytes": 256 * 1024, "saturating_bytes": 16 * 1024 * 1024}
_LIMITS = {
    **_SIZES,
    # Where there are enough peer links to know their scatter, a slow one must stand this many deviations out.
    # The scatter is that of the faster half, as the slower one may be all faults.
    "least_like_count": 8,
    "deviations": 6,
    "slow_median_ratio": 0.7,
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
    def gigabytes_per_second(self) -> float:
        return self.size_bytes / self.duration_ns

    @property
    def usual_gigabytes_per_second(self) -> float:
        return self.size_bytes / self.usual_duration_ns


def slow_links(run: RunData, steps: Sequence[int], speed_ratio: float) -> list[SlowLink]:
    """The links below `speed_ratio` of their peer links' usual speed, the one that loses most time first."""
    return [
        SlowLink(*row) for row in run.rows(_SLOW_LINKS, {"steps": list(steps), "speed_ratio": speed_ratio, **_LIMITS})
    ]


def ranks_on_lone_links(run: RunData, steps: Sequence[int], least_duration_ns: float = 0) -> list[int]:
    """The ends of busy links that have no peer link to be compared with."""
    links = run.rows(_LONE_LINKS, {"steps": list(steps), **_SIZES})
    return sorted(
        {end for link in links if link.duration_ns > least_duration_ns for end in (link.rank, link.peer_rank)}
    )
