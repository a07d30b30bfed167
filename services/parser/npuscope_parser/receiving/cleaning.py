"""Removes what was abandoned and, where the operator asks for it, old runs."""

import time
from typing import Any

import sqlalchemy as sa

from npuscope.store.schema import arrivals, captures, received, runs, uploads
from npuscope.store.scrubbing import scrub_stored_runs
from npuscope.store.store import NEWEST_FIRST, Store
from npuscope_parser.receiving.queue import State
from npuscope_parser.receiving.settings import Retention
from npuscope_parser.storing.deletion import forget_run
from npuscope_parser.storing.garbage import collect_garbage, discard_unused_captures

_BATCH = 5_000


def clean(store: Store, retention: Retention) -> list[str]:
    """Returns the names of the runs that it deleted."""
    expired = expired_runs(store, retention)
    with store.database.writing() as connection:
        _forget_abandoned(connection, _ago_ns(retention.abandon_after_s))
        # Sizes were measured outside this transaction, so a run that has changed since then stays.
        now = connection.execute(sa.select(runs).where(runs.c.name.in_(expired))).all()
        deleted = [run.name for run in now if run.updated_ns == expired[run.name]]
        for name in deleted:
            forget_run(connection, name)
    collect_garbage(store)
    scrub_stored_runs(store.database, store.files, store.settings)
    return deleted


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


def expired_runs(store: Store, retention: Retention) -> dict[str, int]:
    """When each last changed, by name. The newest run stays, however large it is."""
    if retention.max_age_s is None and retention.max_bytes is None:
        return {}
    with store.database.reading() as connection:
        every_run = connection.execute(sa.select(runs).order_by(*NEWEST_FIRST)).all()
    expired, total_bytes = {}, 0
    for place, run in enumerate(every_run):
        is_old = retention.max_age_s is not None and run.updated_ns < _ago_ns(retention.max_age_s)
        if retention.max_bytes is not None and total_bytes <= retention.max_bytes:
            total_bytes += _size_bytes(store, run, retention.counts_local_captures)
        if is_old or (place and retention.max_bytes is not None and total_bytes > retention.max_bytes):
            expired[run.name] = run.updated_ns
    return expired


def _size_bytes(store: Store, run: sa.Row[Any], counts_local_captures: bool) -> int:
    own = uploads.join(captures).outerjoin(received, received.c.digest == uploads.c.digest)
    query = sa.select(captures.c.folder, received.c.stored_bytes).select_from(own).where(uploads.c.run_id == run.id)
    with store.database.reading() as connection:
        rows = connection.execute(query).all()
    unmeasured = [row.folder for row in rows if row.stored_bytes is None and counts_local_captures]
    listed = (
        file for folder in filter(None, [run.merged_folder, *unmeasured]) for file in store.files.list_tree(folder)
    )
    return sum(row.stored_bytes or 0 for row in rows) + sum(file.size_bytes for file in listed)
