"""Deletes a run."""

from contextlib import suppress

import sqlalchemy as sa

from npuscope.errors import UnavailableError
from npuscope.store.schema import runs, uploads
from npuscope.store.store import Store, find_run
from npuscope_parser.storing.garbage import collect_garbage, discard, discard_unused_captures


def delete_run(store: Store, name: str) -> None:
    with store.database.writing() as connection:
        forget_run(connection, name)
    # The run is gone either way, and the next clean-up takes its files.
    with suppress(UnavailableError):
        collect_garbage(store)


def forget_run(connection: sa.Connection, name: str) -> None:
    run = find_run(connection, name)
    digests = connection.scalars(uploads.delete().where(uploads.c.run_id == run.id).returning(uploads.c.digest)).all()
    connection.execute(runs.delete().where(runs.c.id == run.id))
    discard_unused_captures(connection, digests)
    discard(connection, [run.merged_folder])
