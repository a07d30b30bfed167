"""Keeps the runs that a folder no longer holds, each in a scope of its own, where no later capture can join it."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from npuscope.store.schema import capture_rows, runs, uploads
from npuscope.tables.job import RANKS
from npuscope.tables.steps import STEPS
from npuscope_parser.storing import scopes
from npuscope_parser.storing.grouping import Span, gap
from npuscope_parser.storing.placement import free_name

_ranks, _steps = capture_rows[RANKS], capture_rows[STEPS]
# Two exports of one capture can round its times differently.
_SAME_MOMENT_NS = 1_000_000


@dataclass(frozen=True)
class _Capture:
    label: str
    rank: int
    window: Span | None
    steps: Span | None
    step_starts_ns: Mapping[int, int]


def keep_departed_runs(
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
    earlier = {capture.rank: capture for capture in _read(connection, stored)}
    found = _read(connection, labels)
    if pairs := [(earlier[capture.rank], capture) for capture in found if capture.rank in earlier]:
        return any(_is_a_version(old, new) for old, new in pairs)
    return any(_overlap(old, new) for old in earlier.values() for new in found)


def _is_a_version(old: _Capture, new: _Capture) -> bool:
    if old.window is None:
        # It was unfinished. Where neither has times, nothing shows that they are one.
        return new.window is not None and old.label == new.label
    # Two jobs that run at once overlap too, but do not keep in step.
    if shared := old.step_starts_ns.keys() & new.step_starts_ns.keys():
        return abs(old.step_starts_ns[max(shared)] - new.step_starts_ns[max(shared)]) <= _SAME_MOMENT_NS
    return _overlap(old, new)


def _overlap(one: _Capture, other: _Capture) -> bool:
    return bool(one.window and other.window) and max(gap(one.window, other.window), gap(one.steps, other.steps)) <= 0


def _read(connection: sa.Connection, labels: Mapping[str, str]) -> Collection[_Capture]:
    starts_ns: dict[str, dict[int, int]] = defaultdict(dict)
    timed = sa.select(*_steps.c["digest", "step", "start_ns"]).where(_steps.c.start_ns.is_not(None))
    for digest, step, start_ns in connection.execute(timed.where(_steps.c.digest.in_(labels))):
        starts_ns[digest][step] = start_ns
    return [
        _Capture(
            label=labels[row.digest],
            rank=row.rank,
            window=None if row.start_ns is None else (row.start_ns, row.end_ns),
            steps=None if row.first_step is None else (row.first_step, row.last_step),
            step_starts_ns=starts_ns[row.digest],
        )
        for row in connection.execute(sa.select(_ranks).where(_ranks.c.digest.in_(labels)))
    ]
