"""The parts of a request that many calculators share, checked."""

from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.rpc.paging import PagedRequest, select_page
from npuscope.store.run_data import RunData
from npuscope.v1.run_pb2 import Skipped
from npuscope.wording import name_ranks
from npuscope_tuner.calculator import requested_step

# For a query whose parameters include `steps`.
IN_STEPS = "step IN (SELECT unnest($steps))"
_MOST_TOP_COUNT = 1_000


def selected_steps(run: RunData, request: Any) -> list[int]:
    return run.select_steps(requested_step(request))


def selected_rank(run: RunData, request: Any) -> int | None:
    if not request.HasField("rank"):
        return None
    if request.rank not in run.ranks:
        raise NotFoundError(f"run {run.name} has no capture of rank {request.rank}; it has {name_ranks(run.ranks)}")
    return int(request.rank)


def selected_ranks(run: RunData, request: Any) -> list[int]:
    rank = selected_rank(run, request)
    return run.ranks if rank is None else [rank]


def top_count(request: Any, default: int) -> int:
    if not 0 <= request.top_count <= _MOST_TOP_COUNT:
        raise InvalidInputError(f"top_count must be from 0 to {_MOST_TOP_COUNT}")
    return int(request.top_count or default)


def page_of(run: RunData, request: PagedRequest, rows: pa.Table) -> tuple[list[dict[str, Any]], str]:
    """The rows that the request asks for, and the next token."""
    page, token = select_page(request, len(rows), run.revision)
    return rows[page].to_pylist(), token


def skipped_unless(able: Iterable[int], asked: Collection[int], name: str, reason: str) -> list[Skipped]:
    """Says which of the ranks asked about lack an input, if any do."""
    lacking = sorted(set(asked).difference(able))
    if not lacking:
        return []
    return [Skipped(name=name, reason=reason, ranks=lacking if len(lacking) < len(asked) else [])]


def skipped_where_null(rows: pa.Table, column: str, asked: Collection[int], name: str, reason: str) -> list[Skipped]:
    """Says which of the ranks asked about have a row without this value, if any do."""
    lacking = pc.unique(rows.filter(pc.is_null(rows[column]))["rank"]).to_pylist()
    return skipped_unless(set(asked).difference(lacking), asked, name, reason)
