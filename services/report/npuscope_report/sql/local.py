"""QueryService for a command or notebook that opens the store itself."""

from collections.abc import Iterator

from npuscope.rpc.service import Service
from npuscope.store.store import Store
from npuscope.v1.query_pb2 import DESCRIPTOR, QueryRequest, QueryResponse
from npuscope_report.sql.execution import as_responses, query_cursor, result_batches


def local_query_service(store: Store) -> Service:
    """For the store's own user, whose SQL may do whatever that user can. Never serve it on a port."""

    def query(request: QueryRequest) -> Iterator[QueryResponse]:
        with query_cursor(store.open_run(request.run), request.sql) as cursor:
            for batch in result_batches(cursor, request):
                yield from as_responses(batch)

    return Service(DESCRIPTOR.services_by_name["QueryService"], {"Query": query})
