"""Paging, for servers and clients."""

from collections.abc import Callable, Iterator
from typing import Protocol

from npuscope.errors import InvalidInputError

DEFAULT_PAGE_SIZE = 1_000
MAX_PAGE_SIZE = 10_000


class PagedRequest(Protocol):
    page_size: int
    page_token: str


class PagedResponse(Protocol):
    next_page_token: str


def select_page(request: PagedRequest, total: int, revision: str = "") -> tuple[slice, str]:
    """The rows to return and the next token. A token holds `revision`, so that no listing mixes two of them."""
    if request.page_size < 0:
        raise InvalidInputError("page_size must not be negative")
    offset, _, token_revision = (request.page_token or f"0:{revision}").partition(":")
    if not (offset.isdecimal() and len(offset) < 19 and token_revision == revision):
        raise InvalidInputError("page_token is not from this listing, or the run has changed since; list it again")
    end = int(offset) + min(request.page_size or DEFAULT_PAGE_SIZE, MAX_PAGE_SIZE)
    return slice(int(offset), end), f"{end}:{revision}" if end < total else ""


def pages[Request: PagedRequest, Response: PagedResponse](
    call: Callable[[Request], Response], request: Request
) -> Iterator[Response]:
    """Each page of a listing."""
    request.page_size = request.page_size or MAX_PAGE_SIZE
    while True:
        response = call(request)
        yield response
        if not response.next_page_token:
            return
        request.page_token = response.next_page_token
