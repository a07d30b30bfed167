"""Removes what was abandoned and, where the operator asks for it, old runs."""

import time

import sqlalchemy as sa

from npuscope.scratch import remove_abandoned
from npuscope.store.control_schema import capture_orders, nodes
from npuscope.store.files import merged_prefix
from npuscope.store.schema import arrivals, received, runs, uploads
from npuscope.store.store import NEWEST_FIRST, Store
from npuscope_parser.receiving.queue import State
from npuscope_parser.receiving.settings import Retention
from npuscope_parser.storing.deletion import forget_run
from npuscope_parser.storing.garbage import collect_garbage, discard_unused_captures

_BATCH = 5_000
_FORGET_NODES_AFTER_S = 7 * 24 * 3600


def clean(store: Store, retention: Retention) -> list[str]:
    """Returns the names of the runs that it deleted."""
    remove_abandoned(store.settings.data_dir / "scratch")
    with store.database.writing() as connection:
        _forget_abandoned(connection, _ago_ns(retention.abandon_after_s))
        connection.execute(nodes.delete().where(nodes.c.last_seen_ns < _ago_ns(_FORGET_NODES_AFTER_S)))
        connection.execute(capture_orders.delete().where(capture_orders.c.expires_ns < time.time_ns()))
        expired = _expired_runs(store, connection, retention)
        for name in expired:
            forget_run(connection, name)
    collect_garbage(store)
    return expired


def _ago_ns(seconds: float) -> int:
    return max(time.time_ns() - int(seconds * 1e9), 0)


def _forget_abandoned(connection: sa.Connection, before_ns: int) -> None:
    """Uploads that stopped halfway, and captures whose folder never claimed them."""
    is_unclaimed = ~sa.exists().where(arrivals.c.digest == received.c.digest)
    abandoned = sa.select(received.c.digest).where(
        received.c.updated_ns < before_ns,
        ~sa.exists().where(uploads.c.digest == received.c.digest),
        sa.or_(received.c.state == State.RECEIVING, sa.and_(received.c.state != State.QUEUED, is_unclaimed)),
    )
    digests = connection.scalars(abandoned.limit(_BATCH)).all()
    connection.execute(arrivals.delete().where(arrivals.c.digest.in_(digests)))
    discard_unused_captures(connection, digests)


def _expired_runs(store: Store, connection: sa.Connection, retention: Retention) -> list[str]:
    """The newest run stays, however large it is."""
    if retention.max_age_s is None and retention.max_bytes is None:
        return []
    own = uploads.join(received, received.c.digest == uploads.c.digest)
    size = sa.select(sa.func.sum(received.c.stored_bytes)).select_from(own).where(uploads.c.run_id == runs.c.id)
    query = sa.select(runs, size.scalar_subquery().label("size_bytes")).order_by(*NEWEST_FIRST)
    expired, total_bytes = [], 0
    for place, run in enumerate(connection.execute(query).all()):
        is_old = retention.max_age_s is not None and run.updated_ns < _ago_ns(retention.max_age_s)
        if retention.max_bytes is not None:
            merged = store.files.list_tree(merged_prefix(run.revision))
            total_bytes += int(run.size_bytes or 0) + sum(file.size_bytes for file in merged)
        if is_old or (place and retention.max_bytes is not None and total_bytes > retention.max_bytes):
            expired.append(run.name)
    return expired
