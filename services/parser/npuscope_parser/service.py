"""ParserService: lists, describes and deletes runs."""

from functools import partial
from typing import Any

import sqlalchemy as sa

from npuscope.errors import InvalidInputError
from npuscope.rpc.paging import select_page
from npuscope.rpc.service import Handler, Service
from npuscope.store.arriving import is_arriving
from npuscope.store.schema import capture_rows, received, runs, uploads
from npuscope.store.store import NEWEST_FIRST, Store, find_run, uid_of
from npuscope.tables.job import RANKS
from npuscope.v1 import parser_pb2 as api
from npuscope.v1.run_pb2 import Run
from npuscope_parser.storing.deletion import delete_run


def parser_service(store: Store) -> Service:
    handlers: dict[str, Handler] = {
        "ListRuns": partial(_list, store),
        "GetRun": partial(_get, store),
        "DeleteRun": partial(_delete, store),
    }
    return Service(api.DESCRIPTOR.services_by_name["ParserService"], handlers)


def _list(store: Store, request: api.ListRunsRequest) -> api.ListRunsResponse:
    readable = uploads.join(capture_rows[RANKS], capture_rows[RANKS].c.digest == uploads.c.digest)
    rank_count = sa.select(sa.func.count()).select_from(readable).where(uploads.c.run_id == runs.c.id).scalar_subquery()
    with store.database.reading() as connection:
        page, token = select_page(
            request, connection.execute(sa.select(sa.func.count()).select_from(runs)).scalar_one()
        )
        query = sa.select(runs, rank_count.label("rank_count")).order_by(*NEWEST_FIRST).slice(page.start, page.stop)
        found = [
            _describe(row, row.rank_count, is_arriving(connection, row)) for row in connection.execute(query).all()
        ]
    return api.ListRunsResponse(runs=found, next_page_token=token)


def _get(store: Store, request: api.GetRunRequest) -> api.GetRunResponse:
    run = store.open_run(request.run)
    with store.database.reading() as connection:
        row = find_run(connection, run.name)
        sent = sa.select(uploads.c.digest, uploads.c.node, received.c.device_id.label("physical_device_id"))
        sent = sent.outerjoin(received, received.c.digest == uploads.c.digest).where(uploads.c.run_id == row.id)
        senders = {upload.digest: upload._asdict() for upload in connection.execute(sent)}
    facts = run.database_tables[RANKS].select(["rank", "host", "device_id", "level"]).to_pylist()
    captures = [
        api.Capture(path=capture.label, **senders.get(capture.digest, {"digest": capture.digest}), **fact)
        for capture, fact in zip(run.captures, facts, strict=True)
    ]
    return api.GetRunResponse(
        run=_describe(row, len(captures), run.is_arriving), coverage=run.coverage, steps=run.steps, captures=captures
    )


def _delete(store: Store, request: api.DeleteRunRequest) -> api.DeleteRunResponse:
    if not request.run:
        raise InvalidInputError("name the run to delete")
    delete_run(store, request.run)
    return api.DeleteRunResponse()


def _describe(row: sa.Row[Any], rank_count: int, arriving: bool) -> Run:
    return Run(
        name=row.name,
        uid=uid_of(row),
        revision=row.revision,
        start_ns=row.start_ns,
        end_ns=row.end_ns,
        rank_count=rank_count,
        arriving=arriving,
    )
