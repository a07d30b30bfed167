"""Notices that the store has lost files of a parsed capture, and has them made or sent again."""

from collections.abc import Collection
from typing import Any

import sqlalchemy as sa

from npuscope.store.schema import captures, received
from npuscope.store.store import Store
from npuscope.store.table_files import lacks_files
from npuscope_parser.receiving import queue

_PARSED = (
    sa.select(*received.c["digest", "folder", "parts"], captures.c.folder.label("tables"), captures.c.row_counts)
    .join_from(received, captures, captures.c.digest == received.c.digest)
    .where(received.c.state == queue.State.PARSED, received.c.digest.in_(sa.bindparam("digests", expanding=True)))
)


def notice_losses(store: Store, digests: Collection[str]) -> None:
    with store.database.reading() as connection:
        rows = connection.execute(_PARSED, {"digests": list(digests)}).all()
    for row in rows:
        if remedy := _remedy(store, row):
            with store.database.writing() as connection:
                # Files also go when a capture is deleted or parsed again, and its row has then changed.
                if connection.execute(_PARSED, {"digests": [row.digest]}).first() == row:
                    queue.change(connection, row.digest, remedy)


def _remedy(store: Store, row: sa.Row[*tuple[Any, ...]]) -> dict[str, Any] | None:
    if not set(row.parts).issubset(file.key for file in store.files.list_tree(row.folder)):
        return queue.NOTHING_RECEIVED
    return queue.QUEUED_AFRESH if lacks_files(store.files, row.tables, row.row_counts) else None
