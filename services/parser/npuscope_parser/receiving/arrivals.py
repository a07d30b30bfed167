"""Puts parsed captures into runs, many in one regrouping."""

import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple

import sqlalchemy as sa

from npuscope.captures.selection import has_lost_files
from npuscope.store.schema import arrivals, capture_rows, received, runs, uploads
from npuscope.tables.job import RANKS
from npuscope_parser.receiving.queue import State
from npuscope_parser.storing import scopes
from npuscope_parser.storing.garbage import discard_unused_captures
from npuscope_parser.storing.placement import IS_STALE, Upload, place, place_stale
from npuscope_parser.storing.versions import Recording, is_newer_version, read_recordings

# Nodes finish one window's captures at different moments, and their collectors then wait and poll.
_MORE_EXPECTED_NS = 60 * 10**9
_BATCH = 5_000
_ranks = capture_rows[RANKS]
_earlier, _earlier_content = arrivals.alias(), received.alias()
# Versions of one capture take their turns, so that a slow parse of an old one cannot replace a newer.
_WAITS_FOR_EARLIER = sa.exists().where(
    _earlier_content.c.state == State.QUEUED,
    _earlier.c.digest == _earlier_content.c.digest,
    _earlier.c.root == arrivals.c.root,
    _earlier.c.label == arrivals.c.label,
    _earlier.c.id < arrivals.c.id,
)
_READY = (
    sa.select(arrivals, _ranks.c.run_name.label("own_run_name"))
    .select_from(arrivals.join(received).outerjoin(_ranks, _ranks.c.digest == arrivals.c.digest))
    .where(received.c.state.in_([State.PARSED, State.FAILED]), ~_WAITS_FOR_EARLIER)
    .order_by(arrivals.c.id)
)
_FIRST_TO_PLACE = (_READY.limit(1), sa.select(runs.c.id).where(IS_STALE).limit(1))


class _Version(NamedTuple):
    scope: str
    # An arrival or an upload.
    row: sa.Row[Any]


def needs_placing(connection: sa.Connection) -> bool:
    return any(connection.execute(query).first() for query in _FIRST_TO_PLACE)


def place_arrivals(connection: sa.Connection) -> None:
    ready = connection.execute(_READY.limit(_BATCH)).all()
    kept, replaced = _choose_versions(connection, ready)
    added: dict[str, list[Upload]] = defaultdict(list)
    removed_ids: dict[str, list[int]] = defaultdict(list)
    for scope, arrival in kept:
        until_ns = time.time_ns() + _MORE_EXPECTED_NS if arrival.more_may_follow else 0
        added[scope].append(Upload(arrival.root, arrival.label, arrival.digest, arrival.node, until_ns))
    for scope, upload in replaced:
        removed_ids[scope].append(upload.id)
    for scope in sorted({*added, *removed_ids}):
        place(connection, scope, added[scope], removed_ids[scope])
    place_stale(connection)
    # Until now, each arrival has kept its capture in use.
    connection.execute(arrivals.delete().where(arrivals.c.id.in_([arrival.id for arrival in ready])))
    discard_unused_captures(connection, {arrival.digest for arrival in ready})


def _choose_versions(connection: sa.Connection, ready: Sequence[sa.Row[Any]]) -> tuple[list[_Version], list[_Version]]:
    """The arrivals that no later one replaces, and the uploads that any of them does."""
    at_path: dict[tuple[str, str], list[_Version]] = defaultdict(list)
    for upload in connection.execute(sa.select(uploads).where(uploads.c.label.in_({each.label for each in ready}))):
        at_path[upload.root, upload.label].append(_Version(upload.scope, upload))
    stored = [version for versions in at_path.values() for version in versions]
    recordings = read_recordings(connection, {row.digest for row in (*ready, *(old.row for old in stored))})
    arrived = []
    for arrival in ready:
        versions = at_path[arrival.root, arrival.label]
        new, replaced = _take_in(connection, arrival, versions, recordings)
        versions[:] = [*(version for version in versions if version not in replaced), new]
        arrived.append(new)
    remaining = {version for versions in at_path.values() for version in versions}
    return [new for new in arrived if new in remaining], [old for old in stored if old not in remaining]


def _take_in(
    connection: sa.Connection, arrival: sa.Row[Any], earlier: Sequence[_Version], recordings: Mapping[str, Recording]
) -> tuple[_Version, list[_Version]]:
    """The arrival in its scope, and the versions from its path that it replaces.

    What is left after files were deleted gets a run apart. Among the job's captures it could take the whole one's
    place, and it cannot be dropped, as its sender may have deleted it.
    """

    def is_replaced(old: sa.Row[Any]) -> bool:
        new_one, old_one = recordings[arrival.digest], recordings[old.digest]
        is_same_node = arrival.node == old.node
        is_same_rank = is_same_node or (new_one.rank_known and old_one.rank_known)
        return (
            old.digest != arrival.digest
            and is_same_rank
            and is_newer_version(new_one, old_one, at_same_place=is_same_node)
        )

    def is_fuller(old: sa.Row[Any]) -> bool:
        now, before = _paths(connection, arrival.digest), _paths(connection, old.digest)
        was_readable = recordings[old.digest].rank is not None
        return was_readable and has_lost_files(now, before, at_level0=recordings[arrival.digest].level == 0)

    name = arrival.run_name or arrival.own_run_name
    scope = scopes.of_name(name) if name else scopes.SHARED
    # Until its metadata is written, a capture does not know its run's name.
    own_scopes = {scope} if arrival.run_name else {scope, scopes.SHARED}
    leftovers = scopes.of_name(f"{PurePosixPath(arrival.root, arrival.label).parent.name}-leftovers")
    same = [old for old in earlier if old.scope in {*own_scopes, leftovers} and is_replaced(old.row)]
    fuller = [old for old in same if is_fuller(old.row)]
    is_leftover = any(old.scope in own_scopes for old in fuller)
    return _Version(leftovers if is_leftover else scope, arrival), [old for old in same if old not in fuller]


def _paths(connection: sa.Connection, digest: str) -> list[str]:
    files = connection.scalar(sa.select(received.c.files).where(received.c.digest == digest))
    return [file["path"] for file in files or ()]
