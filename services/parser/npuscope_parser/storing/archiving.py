"""Keeps the runs that a folder no longer holds, each in a scope of its own, where no later capture can join it."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from npuscope.store.schema import capture_rows, runs, uploads
from npuscope.tables.job import RANKS
from npuscope_parser.storing import scopes
from npuscope_parser.storing.placement import free_name
from npuscope_parser.storing.versions import is_newer_version, overlap, read_recordings

_ranks = capture_rows[RANKS]


def archive_departed_runs(
    connection: sa.Connection, scope: str, from_folder: sa.ColumnElement[bool], labels: Mapping[str, str]
) -> None:
    """Moves out of the scope the folder's runs whose windows it has lost, and back those that it holds whole again.

    `from_folder` chooses the uploads that came from the folder, and `labels` is what it holds now, by digest.
    """
    is_or_was_in_scope = sa.or_(runs.c.scope == scope, runs.c.scope.startswith(scopes.of_kept(scope)))
    folders_runs = runs.c.id.in_(sa.select(uploads.c.run_id).where(from_folder))
    for run in connection.execute(sa.select(runs).where(is_or_was_in_scope, folders_runs).order_by(runs.c.id)).all():
        readable = sa.select(uploads.c.digest, uploads.c.label).join(_ranks, _ranks.c.digest == uploads.c.digest)
        stored = {row.digest: row.label for row in connection.execute(readable.where(uploads.c.run_id == run.id))}
        if run.scope != scope:
            if stored.keys() <= labels.keys():
                _move(connection, run, scope, run.name)
        elif stored and not _holds_window(connection, labels, stored):
            # A name that the user chose goes to the run that takes this one's place.
            name = free_name(connection, run.name) if run.name == scopes.run_name(scope) else run.name
            _move(connection, run, scopes.of_kept(scope, name), name)


def _move(connection: sa.Connection, run: sa.Row[Any], scope: str, name: str) -> None:
    held = connection.scalars(sa.select(uploads.c.digest).where(uploads.c.scope == scope)).all()
    connection.execute(uploads.delete().where(uploads.c.run_id == run.id, uploads.c.digest.in_(held)))
    connection.execute(uploads.update().where(uploads.c.run_id == run.id).values(scope=scope))
    connection.execute(runs.update().where(runs.c.id == run.id).values(scope=scope, name=name))


def _holds_window(connection: sa.Connection, labels: Mapping[str, str], stored: Mapping[str, str]) -> bool:
    """Whether any capture in `labels` is of the profiling window of the run that has `stored`."""
    if not labels.keys().isdisjoint(stored):
        return True
    old, new = read_recordings(connection, stored), read_recordings(connection, labels)
    old_by_rank = {recording.rank: digest for digest, recording in old.items()}
    pairs = [
        (digest, old_by_rank[recording.rank]) for digest, recording in new.items() if recording.rank in old_by_rank
    ]
    if not pairs:
        return any(overlap(one, other) for one in old.values() for other in new.values())
    return any(
        is_newer_version(new[later], old[earlier], at_same_place=labels[later] == stored[earlier])
        for later, earlier in pairs
    )
