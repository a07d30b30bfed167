"""Whether more of a run's captures are on their way. Until they have come, an absent rank says nothing of the job."""

import time
from typing import Any

import sqlalchemy as sa

from npuscope.store.control_schema import capture_orders
from npuscope.store.schema import arrivals, capture_rows, received, uploads
from npuscope.tables.job import RANKS

# A capture that is sent this long after a run last grew is taken for another window's.
_LONGEST_PAUSE_NS = 600 * 10**9
# An upload that has not moved for this long has lost its sender.
_STALLED_NS = 120 * 10**9
_ranks = capture_rows[RANKS]


def is_arriving(connection: sa.Connection, run: sa.Row[Any]) -> bool:
    now_ns = time.time_ns()
    awaited = sa.select(sa.func.max(capture_orders.c.awaited_until_ns)).where(capture_orders.c.run == run.name)
    # An order knows best, unless captures have come since it ended.
    awaited_until_ns = connection.scalar(awaited) or 0
    if awaited_until_ns <= now_ns and (
        awaited_until_ns > run.updated_ns or run.updated_ns < now_ns - _LONGEST_PAUSE_NS
    ):
        return False
    summary = sa.select(
        sa.func.count(_ranks.c.rank),
        sa.func.max(_ranks.c.world_size),
        sa.func.max(uploads.c.expects_more_until_ns),
    ).select_from(uploads.outerjoin(_ranks, _ranks.c.digest == uploads.c.digest))
    rank_count, world_size, expects_more_until_ns = connection.execute(summary.where(uploads.c.run_id == run.id)).one()
    # Only the captures of collectors join a run one by one.
    if expects_more_until_ns is None or (world_size and rank_count >= world_size):
        return False
    return max(awaited_until_ns, expects_more_until_ns) > now_ns or _has_uploads_under_way(connection, run, now_ns)


def _has_uploads_under_way(connection: sa.Connection, run: sa.Row[Any], now_ns: int) -> bool:
    """Until a capture is parsed, it may belong to any run, unless its sender has named one."""
    is_moving = sa.or_(received.c.state != "receiving", received.c.updated_ns > now_ns - _STALLED_NS)
    under_way = sa.select(arrivals.c.id).join(received).where(is_moving, arrivals.c.run_name.in_(["", run.name]))
    return connection.execute(under_way.limit(1)).first() is not None
