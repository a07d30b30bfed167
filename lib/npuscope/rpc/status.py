"""Errors to gRPC status codes, and back."""

import errno

from grpc import StatusCode

from npuscope.errors import (
    InvalidInputError,
    LimitError,
    NotFoundError,
    NpuscopeError,
    RunChangedError,
    UnavailableError,
)
from npuscope.rpc.access import ForbiddenError, UnauthenticatedError

# A trailer that tells a service's own error from one of the transport.
FROM_SERVICE = "npuscope-error"
# A header on a call that a server passes on. No server passes it on again, so a wrong address makes no loop.
FORWARDED = "npuscope-forwarded"

# A subclass comes before its base.
_CODES: dict[type[NpuscopeError], StatusCode] = {
    NotFoundError: StatusCode.NOT_FOUND,
    LimitError: StatusCode.RESOURCE_EXHAUSTED,
    InvalidInputError: StatusCode.INVALID_ARGUMENT,
    RunChangedError: StatusCode.ABORTED,
    UnavailableError: StatusCode.UNAVAILABLE,
    UnauthenticatedError: StatusCode.UNAUTHENTICATED,
    ForbiddenError: StatusCode.PERMISSION_DENIED,
    NpuscopeError: StatusCode.FAILED_PRECONDITION,
}
_ERRORS = {code: kind for kind, code in _CODES.items()}


def status_of(error: Exception) -> tuple[StatusCode, str]:
    if isinstance(error, NpuscopeError):
        return next(code for kind, code in _CODES.items() if isinstance(error, kind)), str(error)
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return StatusCode.UNAVAILABLE, "the server's disk is full; free some space there and try again"
    if isinstance(error, OSError):
        return StatusCode.UNAVAILABLE, f"the server's store cannot be used now ({error.strerror}); try again"
    return StatusCode.INTERNAL, f"the server failed with {type(error).__name__}; its log has the details"


def error_of(code: StatusCode, message: str) -> NpuscopeError:
    return _ERRORS.get(code, NpuscopeError)(message)
