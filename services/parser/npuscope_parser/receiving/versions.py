"""Decides which of the captures that were sent from one path replace which."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import sqlalchemy as sa

from npuscope.captures.selection import has_lost_files
from npuscope.store.schema import capture_rows, received, uploads
from npuscope.tables.job import RANKS
from npuscope_parser.storing import scopes

_ranks = capture_rows[RANKS]
# What an arrival's row needs beside its own columns.
FACTS = _ranks.c["rank", "rank_known", "start_ns", "end_ns", "level"]


class Version(NamedTuple):
    scope: str
    # An arrival or an upload.
    row: sa.Row[Any]


def choose_versions(connection: sa.Connection, ready: Sequence[sa.Row[Any]]) -> tuple[list[Version], list[sa.Row[Any]]]:
    """The arrivals that no later one replaces, and the uploads that any of them does."""
    at_same_path = sa.select(uploads, *FACTS).outerjoin(_ranks, _ranks.c.digest == uploads.c.digest)
    current: dict[tuple[str, str], list[Version]] = defaultdict(list)
    for upload in connection.execute(at_same_path.where(uploads.c.label.in_({arrival.label for arrival in ready}))):
        current[upload.root, upload.label].append(Version(upload.scope, upload))
    stored = [version for versions in current.values() for version in versions]
    arrived = []
    for arrival in ready:
        versions = current[arrival.root, arrival.label]
        new, replaced = _take_in(connection, arrival, versions)
        versions[:] = [*(version for version in versions if version not in replaced), new]
        arrived.append(new)
    remaining = {version for versions in current.values() for version in versions}
    return [new for new in arrived if new in remaining], [old.row for old in stored if old not in remaining]


def _take_in(
    connection: sa.Connection, arrival: sa.Row[Any], earlier: Sequence[Version]
) -> tuple[Version, list[Version]]:
    """The arrival in its scope, and the versions that it replaces.

    What is left after files were deleted gets a run apart. Among the job's captures it could take the whole one's
    place, and it cannot be dropped, as its sender may have deleted it.
    """
    name = arrival.run_name or arrival.own_run_name
    scope = scopes.of_name(name) if name else scopes.SHARED
    # Until its metadata is written, a capture does not know its run's name.
    own_scopes = {scope} if arrival.run_name else {scope, scopes.SHARED}
    leftovers = scopes.of_name(f"{PurePosixPath(arrival.root, arrival.label).parent.name}-leftovers")
    same = [old for old in earlier if old.scope in {*own_scopes, leftovers} and _is_same_capture(arrival, old.row)]
    fuller = [old for old in same if _has_lost_files(connection, arrival, old.row)]
    is_leftover = any(old.scope in own_scopes for old in fuller)
    return Version(leftovers if is_leftover else scope, arrival), [old for old in same if old not in fuller]


def _is_same_capture(new: sa.Row[Any], old: sa.Row[Any]) -> bool:
    """A path can also be used again by another window, another rank or another machine, and those all stay."""
    if new.digest == old.digest or (new.rank is None and old.rank is not None):
        return False
    if None not in (new.start_ns, old.start_ns) and max(new.start_ns, old.start_ns) > min(new.end_ns, old.end_ns):
        return False
    return bool(new.rank == old.rank if new.rank_known and old.rank_known else new.node == old.node)


def _has_lost_files(connection: sa.Connection, new: sa.Row[Any], old: sa.Row[Any]) -> bool:
    def paths(digest: str) -> list[str]:
        files = connection.scalar(sa.select(received.c.files).where(received.c.digest == digest))
        return [file["path"] for file in files or ()]

    was_readable = old.rank is not None
    return was_readable and has_lost_files(paths(new.digest), paths(old.digest), at_level0=new.level == 0)
