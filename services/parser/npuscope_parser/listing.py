"""Lists runs, once or as a stream of changes."""

import threading
import time
from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import sqlalchemy as sa

from npuscope.errors import UnavailableError
from npuscope.rpc.limits import check_text
from npuscope.rpc.paging import DEFAULT_PAGE_SIZE, select_page
from npuscope.store.arriving import is_arriving
from npuscope.store.schema import capture_rows, runs, uploads
from npuscope.store.store import NEWEST_FIRST, Store, uid_of
from npuscope.tables.job import RANKS
from npuscope.v1 import parser_pb2 as api
from npuscope.v1.run_pb2 import Run

# Each holds one of the server's threads.
MOST_WATCHERS = 16
_POLL_S = 1
_ranks = capture_rows[RANKS]


def list_runs(store: Store, request: api.ListRunsRequest) -> api.ListRunsResponse:
    chosen = _conditions(request.filter)
    with store.database.reading() as connection:
        total = connection.execute(sa.select(sa.func.count()).select_from(runs).where(*chosen)).scalar_one()
        page, token = select_page(request, total)
        rows = connection.execute(sa.select(runs).where(*chosen).order_by(*NEWEST_FIRST).slice(page.start, page.stop))
        return api.ListRunsResponse(runs=describe_runs(connection, rows.all()), next_page_token=token)


def watch_runs(
    store: Store, free_turns: threading.Semaphore, request: api.WatchRunsRequest
) -> Iterator[api.WatchRunsResponse | None]:
    """It reads the database, so it also sees what other replicas and local commands store."""
    query = sa.select(runs).where(*_conditions(request.filter)).order_by(*NEWEST_FIRST)
    if not free_turns.acquire(blocking=False):
        raise UnavailableError(f"the server has {MOST_WATCHERS} watchers, which is the limit; try again")
    try:
        responses, sent = _changes(store, query, {})
        yield from responses or [api.WatchRunsResponse()]
        while True:
            time.sleep(_POLL_S)
            responses, sent = _changes(store, query, sent)
            yield from responses
            yield None
    finally:
        free_turns.release()


def describe_runs(connection: sa.Connection, rows: Sequence[sa.Row[Any]]) -> list[Run]:
    readable = sa.select(uploads.c.run_id, sa.func.count()).join(_ranks, _ranks.c.digest == uploads.c.digest)
    counted = readable.where(uploads.c.run_id.in_([row.id for row in rows])).group_by(uploads.c.run_id)
    rank_counts = dict(connection.execute(counted).all())
    return [
        Run(
            name=row.name,
            uid=uid_of(row),
            revision=row.revision,
            start_ns=row.start_ns,
            end_ns=row.end_ns,
            rank_count=rank_counts.get(row.id, 0),
            arriving=is_arriving(connection, row),
        )
        for row in rows
    ]


def _changes(
    store: Store, query: sa.Select[Any], sent: dict[str, object]
) -> tuple[list[api.WatchRunsResponse], dict[str, object]]:
    """The messages that bring a watcher up to date, and each run's state by uid, to be `sent` the next time."""
    with store.database.reading() as connection:
        rows = connection.execute(query).all()
        states: dict[str, object] = {
            uid_of(row): (row.name, row.revision, is_arriving(connection, row)) for row in rows
        }
        changed = [row for row in reversed(rows) if states[uid_of(row)] != sent.get(uid_of(row))]
        pages = batched(changed, DEFAULT_PAGE_SIZE, strict=False)
        responses = [api.WatchRunsResponse(runs=describe_runs(connection, page)) for page in pages]
    if removed := sent.keys() - states.keys():
        responses.insert(0, api.WatchRunsResponse(removed_uids=sorted(removed)))
    return responses, states


def _conditions(chosen: api.RunFilter) -> list[sa.ColumnElement[bool]]:
    check_text("the filter", chosen.name_contains + chosen.host)
    conditions = []
    if chosen.name_contains:
        conditions.append(runs.c.name.icontains(chosen.name_contains, autoescape=True))
    if host := chosen.host.lower():
        is_there = sa.or_(
            sa.func.lower(_ranks.c.host) == host,
            sa.func.lower(uploads.c.node) == host,
            # The profiler names a capture's folder HOST_PID_TIME_ascend_pt.
            ("/" + uploads.c.label).icontains(f"/{host}_", autoescape=True),
        )
        holders = sa.select(uploads.c.run_id).outerjoin(_ranks, _ranks.c.digest == uploads.c.digest)
        conditions.append(runs.c.id.in_(holders.where(is_there)))
    if chosen.HasField("since_ns"):
        conditions.append(runs.c.end_ns >= chosen.since_ns)
    if chosen.HasField("until_ns"):
        conditions.append(runs.c.start_ns <= chosen.until_ns)
    return conditions
