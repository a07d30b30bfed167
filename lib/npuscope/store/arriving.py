"""Whether more of a run's captures are on their way. Until they have come, an absent rank says nothing of the job."""

import time
from pathlib import PurePosixPath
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
    if run.updated_ns < now_ns - _LONGEST_PAUSE_NS:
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
    # An order knows best, unless captures have come since it ended.
    awaited = sa.select(sa.func.max(capture_orders.c.awaited_until_ns)).where(capture_orders.c.run == run.name)
    if (awaited_until_ns := connection.scalar(awaited) or 0) > run.updated_ns:
        return awaited_until_ns > now_ns
    return expects_more_until_ns > now_ns or _has_uploads_under_way(connection, run, now_ns)


def _has_uploads_under_way(connection: sa.Connection, run: sa.Row[Any], now_ns: int) -> bool:
    """Until a capture is parsed, only its run's name or its job folder's name shows where it may belong."""
    is_moving = sa.or_(received.c.state != "receiving", received.c.updated_ns > now_ns - _STALLED_NS)
    under_way = connection.execute(sa.select(arrivals).join(received).where(is_moving)).all()
    if not under_way:
        return False
    placed = connection.execute(sa.select(uploads.c.root, uploads.c.label).where(uploads.c.run_id == run.id))
    job_folders = {_job_folder(upload.root, upload.label) for upload in placed}
    return any(
        arrival.run_name == run.name if arrival.run_name else _job_folder(arrival.root, arrival.label) in job_folders
        for arrival in under_way
    )


def _job_folder(root: str, label: str) -> str:
    return PurePosixPath(root, label).parent.name
