"""What the host did, and when the device idled."""

from npuscope.store.run_data import RunData
from npuscope_advisor.views.rows import Rows

_CALLS = """
SELECT rank, step, name, call_count, total_ns, longest_ns, idle_ns, longest_start_ns AS host_start_ns
FROM host_sums WHERE kind IN ('op', 'api') AND regexp_matches(name, $pattern)
"""
_OUTERMOST_CALLS = f"""
WITH calls AS ({_CALLS})
SELECT own.* FROM calls own ANTI JOIN calls around
ON around.rank = own.rank AND around.step = own.step AND around.total_ns > own.total_ns
    AND around.host_start_ns <= own.host_start_ns
    AND around.host_start_ns + around.longest_ns >= own.host_start_ns + own.longest_ns
"""
_LAUNCH_GAPS = """
SELECT rank, step, idle.gap_count - coalesce(queued.gap_count, 0) AS call_count,
    idle.total_ns - coalesce(queued.total_ns, 0) AS total_ns
FROM idle_gaps idle LEFT JOIN queued_gaps queued USING (rank, step) WHERE NOT is_long AND NOT is_lead_in
"""


def host_calls(run: RunData, pattern: str) -> Rows:
    """The calls whose name has the RE2 pattern in it. Pick names that do not nest, or their time counts twice."""
    return Rows.query(run, _CALLS, {"pattern": pattern})


def outermost_calls(run: RunData, pattern: str) -> Rows:
    """As `host_calls`, without a name whose longest call in a step lies inside another's."""
    return Rows.query(run, _OUTERMOST_CALLS, {"pattern": pattern})


def syncs(run: RunData) -> Rows:
    return Rows.query(run, "SELECT * RENAME (longest_start_ns AS host_start_ns) FROM host_syncs")


def idle_gaps(run: RunData) -> Rows:
    return Rows.query(run, "SELECT * RENAME (gap_count AS call_count) FROM idle_gaps")


def short_gaps(run: RunData) -> Rows:
    """Idle time between a step's kernels, in gaps of under 5 ms."""
    gaps = run.derived(idle_gaps)
    return gaps.where((gaps["is_long"] == 0) & (gaps["is_lead_in"] == 0))


def launch_gaps(run: RunData) -> Rows:
    """The short gaps in which the device waited for a launch: the next kernel was not queued yet."""
    return Rows.query(run, _LAUNCH_GAPS)
