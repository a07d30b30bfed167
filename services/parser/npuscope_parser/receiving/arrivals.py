"""Puts parsed captures into runs, many in one regrouping."""

from collections import defaultdict

import sqlalchemy as sa

from npuscope.store.schema import arrivals, capture_rows, received, runs, uploads
from npuscope.tables.job import RANKS
from npuscope_parser.receiving.queue import State
from npuscope_parser.receiving.versions import FACTS, choose_versions
from npuscope_parser.storing.garbage import discard_unused_captures
from npuscope_parser.storing.placement import IS_STALE, place_stale, place_uploads
from npuscope_parser.storing.records import Upload, add_uploads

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
    sa.select(arrivals, *FACTS, _ranks.c.run_name.label("own_run_name"))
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
    kept, replaced = choose_versions(connection, ready)
    changed_run_ids: dict[str, set[int]] = defaultdict(set)
    for upload in replaced:
        connection.execute(uploads.delete().where(uploads.c.id == upload.id))
        changed_run_ids[upload.scope].add(upload.run_id)
    fresh: dict[str, list[Upload]] = defaultdict(list)
    for scope, arrival in kept:
        fresh[scope].append(Upload(arrival.root, arrival.label, arrival.digest, arrival.node))
    for scope in sorted({*fresh, *changed_run_ids}):
        add_uploads(connection, scope, fresh[scope])
        place_uploads(connection, scope, changed_run_ids[scope])
    place_stale(connection)
    discard_unused_captures(connection, {row.digest for row in (*ready, *replaced)})
