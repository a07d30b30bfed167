"""Several ranks' events as one trace on one clock, in pages."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import zstandard

from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.model.collectives.clocks import clock_offsets
from npuscope.store.run_data import RunData
from npuscope.v1.timeline_pb2 import GetTraceRequest, GetTraceResponse
from npuscope.wording import name_ranks
from npuscope_tuner.calculator import requested_step
from npuscope_tuner.timeline.scope import select_ranks, share_a_clock, step_windows
from npuscope_tuner.timeline.trace_events import rank_events

_PAGE_BYTES = 2**21
_EXPORTS_AT_ONCE = 2
_ALL_TIME = (0, 2**62)
_TOKEN = re.compile(r"([0-9]{1,9}):([0-9]{1,9}):(.*)")
_BAD_TOKEN = "page_token is not from this trace, or the run has changed since; export it again"

_ORIGINS = """
SELECT rank, min(start_ns) AS start_ns FROM (
    SELECT rank, start_ns FROM kernels UNION ALL SELECT rank, start_ns FROM comm_ops
    UNION ALL SELECT rank, start_ns FROM comm_tasks UNION ALL SELECT rank, start_ns FROM host_spans
) WHERE rank IN (SELECT unnest($ranks)) AND start_ns IS NOT NULL GROUP BY rank ORDER BY rank
"""


@dataclass(frozen=True)
class _Part:
    """One rank's share of a trace. Its times are on its own clock."""

    rank: int
    bounds: tuple[int, int]
    origin_ns: int


def get_trace(run: RunData, request: GetTraceRequest) -> GetTraceResponse:
    ranks = select_ranks(run, request.ranks)
    token = _TOKEN.fullmatch(request.page_token or f"0:0:{run.revision}")
    if not token or token[3] != run.revision or int(token[1]) >= len(ranks):
        raise InvalidInputError(_BAD_TOKEN)
    place, page = int(token[1]), int(token[2])
    pages = _compressed_pages(run, _plan(run, tuple(ranks), requested_step(request)), place)
    if page >= len(pages):
        raise InvalidInputError(_BAD_TOKEN)
    next_place, next_page = (place, page + 1) if page + 1 < len(pages) else (place + 1, 0)
    return GetTraceResponse(
        data=zstandard.decompress(pages[page]),
        next_page_token=f"{next_place}:{next_page}:{run.revision}" if next_place < len(ranks) else "",
        finished_rank_count=next_place,
        clocks_aligned=share_a_clock(run, ranks),
    )


@lru_cache(_EXPORTS_AT_ONCE)
def _plan(run: RunData, ranks: tuple[int, ...], step: int | None) -> tuple[_Part, ...]:
    first_events = dict(run.rows(_ORIGINS, {"ranks": list(ranks)}, ranks=ranks))
    bounds = dict.fromkeys(ranks, _ALL_TIME)
    if step is not None:
        bounds = {rank: (window.start_ns, window.end_ns) for rank, window in step_windows(run, step).items()}
    if empty := [rank for rank in ranks if rank not in first_events or rank not in bounds]:
        raise NotFoundError(f"run {run.name} has no timed events of {name_ranks(empty)}; choose other ranks")
    offsets = clock_offsets(run)
    origin_ns = min(first_events[rank] - offsets[rank] for rank in ranks)
    return tuple(_Part(rank, bounds[rank], origin_ns + offsets[rank]) for rank in ranks)


@lru_cache(_EXPORTS_AT_ONCE)
def _compressed_pages(run: RunData, parts: tuple[_Part, ...], place: int) -> list[bytes]:
    """A rank is written out once, and kept while its pages are fetched."""
    pages, pending = [], bytearray()
    for text in _text(run, parts, place):
        pending += text
        while len(pending) > _PAGE_BYTES:
            pages.append(zstandard.compress(pending[:_PAGE_BYTES], level=1))
            del pending[:_PAGE_BYTES]
    return [*pages, zstandard.compress(pending, level=1)]


def _text(run: RunData, parts: tuple[_Part, ...], place: int) -> Iterator[bytes]:
    part = parts[place]
    yield b",\n" if place else b'{"displayTimeUnit":"ns","traceEvents":[\n'
    yield from rank_events(run, part.rank, place + 1, part.bounds, part.origin_ns)
    if place + 1 == len(parts):
        yield b"\n]}\n"
