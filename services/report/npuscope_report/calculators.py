"""Calls a calculator by its RPC's name, and says what its answer leaves out."""

from collections.abc import Iterator
from typing import Any

from google.protobuf.message_factory import GetMessageClass

from npuscope.client import Client
from npuscope.rpc.paging import pages
from npuscope.v1 import tuner_pb2
from npuscope.v1.run_pb2 import Coverage
from npuscope_report.words import Words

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


def limits(response: Any, words: Words) -> Iterator[str]:
    """What the answer covers, and what it could not."""
    coverage = response.coverage
    missing = words("covers_missing", ranks=coverage.missing_ranks) if coverage.missing_ranks else ""
    size = words("covers_unknown_size") if coverage.size_source == Coverage.SIZE_SOURCE_UNKNOWN else ""
    yield words("covers", ranks=coverage.ranks, missing=missing, size=size)
    for skipped in getattr(response, "skipped", ()):
        key = "skipped_check_on" if skipped.ranks else "skipped_check"
        yield words(key, name=skipped.name, ranks=skipped.ranks, reason=skipped.reason)
    for problem in coverage.problems[:_MOST_PROBLEMS]:
        yield words("problem_in", path=problem.path, message=problem.message)
    if len(coverage.problems) > _MOST_PROBLEMS:
        yield words("all_problems", count=len(coverage.problems))


def _request(rpc: str, fields: dict[str, Any]) -> Any:
    method = tuner_pb2.DESCRIPTOR.services_by_name["TunerService"].methods_by_name[rpc]
    return GetMessageClass(method.input_type)(**fields)
