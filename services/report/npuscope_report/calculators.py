"""Calls a calculator by its RPC's name, and says what its answer leaves out."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from npuscope.client import Client
from npuscope.rpc.paging import pages
from npuscope.v1 import tuner_pb2
from npuscope.v1.run_pb2 import Coverage
from npuscope.wording import name_ranks

_MOST_PROBLEMS = 10


def call(client: Client, rpc: str, page_size: int, **fields: Any) -> Any:
    """The answer, or its first page."""
    request = _request(rpc, fields)
    if hasattr(request, "page_size"):
        request.page_size = page_size
    return getattr(client.tuner, rpc)(request)


def call_for_all(client: Client, rpc: str, **fields: Any) -> Any:
    """The answer, with the rows of every page. A paged response has its rows in its first field."""
    request, method = _request(rpc, fields), getattr(client.tuner, rpc)
    if not hasattr(request, "page_size"):
        return method(request)
    remaining = pages(method, request)
    whole = next(remaining)
    rows = whole.DESCRIPTOR.fields[0].name
    for page in remaining:
        getattr(whole, rows).extend(getattr(page, rows))
    whole.ClearField("next_page_token")
    return whole


def limits(response: Any) -> Iterator[str]:
    """What the answer covers, and what it could not."""
    coverage = response.coverage
    missing = f"; not captured: {name_ranks(coverage.missing_ranks)}" if coverage.missing_ranks else ""
    size = "; the job's size is unknown" if coverage.size_source == Coverage.SIZE_SOURCE_UNKNOWN else ""
    yield f"Covers {name_ranks(coverage.ranks)}{missing}{size}."
    for skipped in getattr(response, "skipped", ()):
        yield f"Skipped {skipped.name}{f' on {name_ranks(skipped.ranks)}' if skipped.ranks else ''}: {skipped.reason}"
    for problem in coverage.problems[:_MOST_PROBLEMS]:
        yield f"Problem in {problem.path}: {problem.message}"
    if len(coverage.problems) > _MOST_PROBLEMS:
        yield f"`npuscope runs show` lists all {len(coverage.problems)} problems."


def _request(rpc: str, fields: dict[str, Any]) -> Any:
    method = tuner_pb2.DESCRIPTOR.services_by_name["TunerService"].methods_by_name[rpc]
    return GetMessageClass(method.input_type)(**fields)
