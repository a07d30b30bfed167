"""Puts parsed captures into runs, many in one regrouping."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from npuscope.store.schema import arrivals, capture_rows, received, runs, uploads
from npuscope.tables.job import RANKS
from npuscope_parser.receiving.queue import State
from npuscope_parser.storing import scopes
from npuscope_parser.storing.garbage import discard_unused_captures
from npuscope_parser.storing.placement import IS_STALE, place_stale, place_uploads
from npuscope_parser.storing.records import Upload, add_uploads

_BATCH = 5_000
_ranks = capture_rows[RANKS]
_FACTS = _ranks.c["rank", "rank_known", "start_ns", "end_ns"]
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
    sa.select(arrivals, *_FACTS, _ranks.c.run_name.label("own_run_name"))
    .select_from(arrivals.join(received).outerjoin(_ranks, _ranks.c.digest == arrivals.c.digest))
    .where(received.c.state.in_([State.PARSED, State.FAILED]), ~_WAITS_FOR_EARLIER)
    .order_by(arrivals.c.id)
)
_FIRST_TO_PLACE = (_READY.limit(1), sa.select(runs.c.id).where(IS_STALE).limit(1))


def needs_placing(connection: sa.Connection) -> bool:
    return any(connection.execute(query).first() for query in _FIRST_TO_PLACE)


def place_arrivals(connection: sa.Connection) -> None:
    ready = connection.execute(_READY.limit(_BATCH)).all()
    connection.execute(arrivals.delete().where(arrivals.c.id.in_([arrival.id for arrival in ready])))
    kept, replaced = _choose_versions(connection, ready)
    changed_run_ids: dict[str, set[int]] = defaultdict(set)
    for upload in replaced:
        connection.execute(uploads.delete().where(uploads.c.id == upload.id))
        changed_run_ids[upload.scope].add(upload.run_id)
    fresh: dict[str, list[Upload]] = defaultdict(list)
    for arrival in kept:
        fresh[_scope(arrival)].append(Upload(arrival.root, arrival.label, arrival.digest, arrival.node))
    for scope in sorted({*fresh, *changed_run_ids}):
        add_uploads(connection, scope, fresh[scope])
        place_uploads(connection, scope, changed_run_ids[scope])
    place_stale(connection)
    discard_unused_captures(connection, {row.digest for row in (*ready, *replaced)})


def _scope(arrival: sa.Row[Any]) -> str:
    name = arrival.run_name or arrival.own_run_name
    return scopes.of_name(name) if name else scopes.SHARED


def _choose_versions(
    connection: sa.Connection, ready: Sequence[sa.Row[Any]]
) -> tuple[list[sa.Row[Any]], list[sa.Row[Any]]]:
    """The arrivals that no later one replaces, and the uploads that any of them does."""
    at_same_path = sa.select(uploads, *_FACTS).outerjoin(_ranks, _ranks.c.digest == uploads.c.digest)
    stored = defaultdict(list)
    for upload in connection.execute(at_same_path.where(uploads.c.label.in_({arrival.label for arrival in ready}))):
        stored[upload.root, upload.label].append(upload)
    kept: dict[tuple[str, str], list[sa.Row[Any]]] = defaultdict(list)
    replaced: dict[int, sa.Row[Any]] = {}
    for arrival in ready:
        path = arrival.root, arrival.label
        # Until its metadata is written, a capture does not know its run's name.
        own_scopes = {_scope(arrival)} if arrival.run_name else {_scope(arrival), scopes.SHARED}
        replaced |= {old.id: old for old in stored[path] if old.scope in own_scopes and _grew_from(arrival, old)}
        kept[path] = [old for old in kept[path] if not (_scope(old) in own_scopes and _grew_from(arrival, old))]
        kept[path].append(arrival)
    in_order = sorted((arrival for versions in kept.values() for arrival in versions), key=lambda arrival: arrival.id)
    return in_order, list(replaced.values())


def _grew_from(new: sa.Row[Any], old: sa.Row[Any]) -> bool:
    """A path can also be used again by another window, another rank or another machine, and those all stay."""
    if new.digest == old.digest or (new.rank is None and old.rank is not None):
        return False
    if None not in (new.start_ns, old.start_ns) and max(new.start_ns, old.start_ns) > min(new.end_ns, old.end_ns):
        return False
    return bool(new.rank == old.rank if new.rank_known and old.rank_known else new.node == old.node)
