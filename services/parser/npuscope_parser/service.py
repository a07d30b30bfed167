"""ParserService: lists, watches, describes and deletes runs."""

import threading
from functools import partial

from npuscope.errors import InvalidInputError
from npuscope.model.locations import describe_captures
from npuscope.rpc.service import Handler, Service
from npuscope.store.store import Store, find_run
from npuscope.v1 import parser_pb2 as api
from npuscope_parser.listing import MOST_WATCHERS, describe_runs, list_runs, watch_runs
from npuscope_parser.storing.deletion import delete_run


def parser_service(store: Store) -> Service:
    handlers: dict[str, Handler] = {
        "ListRuns": partial(list_runs, store),
        "WatchRuns": partial(watch_runs, store, threading.Semaphore(MOST_WATCHERS)),
        "GetRun": partial(_get, store),
        "DeleteRun": partial(_delete, store),
    }
    return Service(api.DESCRIPTOR.services_by_name["ParserService"], handlers)


def _get(store: Store, request: api.GetRunRequest) -> api.GetRunResponse:
    run = store.open_run(request.run)
    with store.database.reading() as connection:
        (described,) = describe_runs(connection, [find_run(connection, run.uid)])
    # The run may have changed since it was opened.
    described.revision, described.rank_count, described.arriving = run.revision, len(run.ranks), run.is_arriving
    return api.GetRunResponse(run=described, coverage=run.coverage, steps=run.steps, captures=describe_captures(run))


def _delete(store: Store, request: api.DeleteRunRequest) -> api.DeleteRunResponse:
    if not request.run:
        raise InvalidInputError("name the run to delete")
    delete_run(store, request.run)
    return api.DeleteRunResponse()
