"""Deletes files that nothing uses, outside any transaction, so that a slow deletion holds up no writer.

Every folder of files is listed as garbage except while a row refers to it. A writer reserves a folder before it
writes there, and keeps it in the commit that starts to use it. No folder's name is ever used again.
"""

import time
from collections.abc import Collection, Iterable
from typing import Any

import sqlalchemy as sa

from npuscope.scratch import remove_abandoned
from npuscope.store.files import scratch_root
from npuscope.store.schema import arrivals, captures, garbage, received, uploads
from npuscope.store.store import Store

_BATCH = 500
# With S3 a writer may be on another machine, so only time shows that it has died.
_RESERVED_NS = 24 * 3600 * 10**9
_IS_RESERVED = garbage.c.writer.is_not(None)
_DUE_NOW = {"due_ns": 0, "writer": None}


def reserve(connection: sa.Connection, folders: Iterable[str], writer: str) -> None:
    """For folders that `Store.writer` is about to fill."""
    _note(connection, folders, {"due_ns": time.time_ns() + _RESERVED_NS, "writer": writer})


def keep(connection: sa.Connection, folders: Collection[str]) -> set[str]:
    """Returns those that were still reserved. The others may have been deleted."""
    kept = garbage.delete().where(garbage.c.prefix.in_(folders), _IS_RESERVED)
    return set(connection.scalars(kept.returning(garbage.c.prefix)))


def release(connection: sa.Connection, folders: Collection[str]) -> None:
    """Gives up those that are still reserved."""
    connection.execute(garbage.update().where(garbage.c.prefix.in_(folders), _IS_RESERVED), _DUE_NOW)


def discard(connection: sa.Connection, folders: Iterable[str | None]) -> None:
    """For folders that this commit stops using."""
    _note(connection, filter(None, folders), _DUE_NOW)


def discard_unused_captures(connection: sa.Connection, digests: Collection[str]) -> None:
    """Forgets those that are in no run, and on their way to none."""
    unused = set(digests)
    for table in (uploads, arrivals):
        unused.difference_update(connection.scalars(sa.select(table.c.digest).where(table.c.digest.in_(digests))))
    for table in (captures, received):
        forgotten = table.delete().where(table.c.digest.in_(unused)).returning(table.c.folder)
        discard(connection, connection.scalars(forgotten).all())


def collect_garbage(store: Store) -> None:
    _release_abandoned(store)
    due = sa.select(garbage).where(~_IS_RESERVED).limit(_BATCH)
    while True:
        with store.database.reading() as connection:
            batch = connection.execute(due).all()
        if not batch:
            return
        for row in batch:
            store.files.delete_tree(row.prefix)
        with store.database.writing() as connection:
            done = garbage.c.prefix.in_([row.prefix for row in batch])
            connection.execute(garbage.delete().where(done, ~_IS_RESERVED))


def _release_abandoned(store: Store) -> None:
    """The reservations that have lapsed, or whose writer has died."""
    scratch, now_ns = scratch_root(store.settings), time.time_ns()
    remove_abandoned(scratch)
    writers = sa.select(garbage.c.writer, sa.func.min(garbage.c.due_ns)).where(_IS_RESERVED).group_by(garbage.c.writer)
    with store.database.reading() as connection:
        first_due_ns = dict(connection.execute(writers).all())
    dead = [] if store.settings.s3 else [writer for writer in first_due_ns if not (scratch / writer).exists()]
    if dead or min(first_due_ns.values(), default=now_ns) < now_ns:
        with store.database.writing() as connection:
            is_abandoned = sa.or_(garbage.c.writer.in_(dead), garbage.c.due_ns < now_ns)
            connection.execute(garbage.update().where(_IS_RESERVED, is_abandoned), _DUE_NOW)


def _note(connection: sa.Connection, folders: Iterable[str], values: dict[str, Any]) -> None:
    if rows := [{"prefix": folder} | values for folder in folders]:
        connection.execute(garbage.insert(), rows)
