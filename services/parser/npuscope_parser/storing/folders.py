"""Stores all that one folder holds, as `analyze` does with or without a server."""

import time
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import sqlalchemy as sa

from npuscope.errors import InvalidInputError, NotFoundError, UnavailableError
from npuscope.problems.messages import new_problem
from npuscope.problems.phrases import phrase
from npuscope.runs.ingesting import Ingested
from npuscope.runs.names import check_run_name
from npuscope.store.schema import capture_rows, captures, runs, uploads
from npuscope.store.store import Store
from npuscope.tables.job import PROBLEMS, RANKS
from npuscope.v1.run_pb2 import Problem
from npuscope_parser.parsed import PARSER_VERSION, ParsedCapture
from npuscope_parser.storing import scopes
from npuscope_parser.storing.archiving import archive_departed_runs
from npuscope_parser.storing.garbage import collect_garbage, keep, release
from npuscope_parser.storing.merging import merge_run
from npuscope_parser.storing.naming import naming_notes, read_namesakes
from npuscope_parser.storing.placement import PlacedRun, Upload, place, place_stale, shared_runs_of
from npuscope_parser.storing.records import record_captures


@dataclass(frozen=True)
class Folder:
    # The path that the user named, and the folder that labels start from.
    path: str
    root: str
    # By digest.
    labels: Mapping[str, str]
    run_name: str | None = None
    node: str = ""


def store_folder(
    store: Store, folder: Folder, parsed: Sequence[ParsedCapture] = (), broken: Collection[str] = ()
) -> Ingested:
    """Updates the folder's runs, and keeps those that have left it. Its captures are in `parsed`, or recorded.

    `broken` has the folders of earlier parses that have lost files.
    """
    if (name := folder.run_name) is not None:
        check_run_name(name)
    with store.database.writing() as connection:
        _record_new(connection, parsed, broken)
        _refuse_unreadable(connection, folder)
        place_stale(connection)
        if name:
            before = read_namesakes(connection, name)
            newest, *others = _replace_uploads(connection, folder)
            notes = list(naming_notes(before, read_namesakes(connection, name), name, newest.name, folder.labels))
        else:
            newest, *others = shared_runs_of(connection, folder.labels) or _replace_uploads(connection, folder)
            notes = []
        connection.execute(runs.update().where(runs.c.name == newest.name).values(updated_ns=time.time_ns()))
    merge_run(store, newest.name)
    collect_garbage(store)
    left_out = [_other_run(run, newest) for run in others]
    return Ingested(newest.name, [*left_out, *(new_problem(".", note) for note in notes)])


def _record_new(connection: sa.Connection, parsed: Sequence[ParsedCapture], broken: Collection[str]) -> None:
    """Another analysis may have stored the same captures meanwhile, and be reading their files."""
    is_sound = sa.and_(captures.c.parser_version == PARSER_VERSION, captures.c.folder.not_in(broken))
    is_chosen = captures.c.digest.in_([capture.digest for capture in parsed])
    stored = set(connection.scalars(sa.select(captures.c.digest).where(is_sound, is_chosen)))
    new = [capture for capture in parsed if capture.digest not in stored]
    if len(keep(connection, [capture.folder for capture in new])) < len(new):
        raise UnavailableError("the parsed files were deleted meanwhile, as abandoned; try again")
    release(connection, [capture.folder for capture in parsed if capture.digest in stored])
    record_captures(connection, new)


def _refuse_unreadable(connection: sa.Connection, folder: Folder) -> None:
    """Before anything changes, so that a run of the same name cannot pass for this folder's."""
    ranks, problems = capture_rows[RANKS], capture_rows[PROBLEMS]
    if connection.scalar(sa.select(sa.exists().where(ranks.c.digest.in_(folder.labels)))):
        return
    found = connection.execute(sa.select(problems).where(problems.c.digest.in_(folder.labels)))
    named = [(PurePosixPath(folder.labels[row.digest], row.path).as_posix(), row.message) for row in found]
    if named:
        raise InvalidInputError(f"no capture in {folder.path} could be read; {' '.join(max(named))}")


def _replace_uploads(connection: sa.Connection, folder: Folder) -> list[PlacedRun]:
    """Returns the folder's runs, the newest first."""
    scope = scopes.of_name(folder.run_name) if folder.run_name else scopes.of_path(folder.path, folder.node)
    from_folder = sa.and_(uploads.c.root == folder.root, uploads.c.node == folder.node)
    archive_departed_runs(connection, scope, from_folder, folder.labels)
    earlier = connection.scalars(sa.select(uploads.c.id).where(uploads.c.scope == scope, from_folder)).all()
    found = _oldest_first(connection, folder)
    added = [Upload(folder.root, folder.labels[digest], digest, folder.node) for digest in found]
    placed = place(connection, scope, added, earlier)
    return [run for run in placed if any(member.digest in folder.labels for member in run.cluster.members)]


def _oldest_first(connection: sa.Connection, folder: Folder) -> list[str]:
    ranks = capture_rows[RANKS]
    query = sa.select(captures.c.digest, ranks.c.end_ns).outerjoin(ranks).where(captures.c.digest.in_(folder.labels))
    ends = {digest: end_ns or 0 for digest, end_ns in connection.execute(query)}
    if absent := [label for digest, label in folder.labels.items() if digest not in ends]:
        raise NotFoundError(f"{absent[0]} is not in the store, or was deleted meanwhile; try again")
    return sorted(folder.labels, key=ends.__getitem__)


def _other_run(run: PlacedRun, reported: PlacedRun) -> Problem:
    """A run with known ranks and times is reported ahead of a newer capture that lacks either."""
    members, ours = run.cluster.members, reported.cluster.window
    doubtful = [member for member in members if not (member.window and ours and member.window[1] <= ours[1])]
    ranks = phrase("unknown_rank") if run.cluster.stands_alone else sorted(run.cluster.ranks)
    path = min(member.label for member in doubtful or members)
    return new_problem(path, phrase("other_run" if doubtful else "older_run", run=run.name, ranks=ranks))
