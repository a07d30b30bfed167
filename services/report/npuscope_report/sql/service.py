"""QueryService for a server's clients."""

import threading
from collections.abc import Iterator

from npuscope.errors import UnavailableError
from npuscope.rpc.limits import check_text
from npuscope.rpc.service import Service
from npuscope.store.settings import StoreSettings
from npuscope.v1.query_pb2 import DESCRIPTOR, QueryRequest, QueryResponse
from npuscope_report.sql.confinement import QueryLimits, answer_confined

_LONGEST_SQL_BYTES = 1 << 20


def confined_query_service(settings: StoreSettings, limits: QueryLimits) -> Service:
    free_turns = threading.Semaphore(limits.queries_at_once)

    def query(request: QueryRequest) -> Iterator[QueryResponse | None]:
        check_text("the query", request.sql, _LONGEST_SQL_BYTES)
        if not free_turns.acquire(blocking=False):
            raise UnavailableError(f"the server runs {limits.queries_at_once} queries at once at most; try again")
        yield from answer_confined(settings, request, limits, on_exit=free_turns.release)

    return Service(DESCRIPTOR.services_by_name["QueryService"], {"Query": query})
