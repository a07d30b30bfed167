"""A service as plain functions, which a gRPC server and a local command call alike."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from google.protobuf.descriptor import ServiceDescriptor

from npuscope.errors import NpuscopeError

Handler = Callable[[Any], Any]
# While a server streams an answer: takes a function to call when that call ends, as when its client leaves.
ON_CALL_END: ContextVar[Callable[[Callable[[], Any]], object] | None] = ContextVar("on_call_end", default=None)


@dataclass(frozen=True)
class Service:
    descriptor: ServiceDescriptor
    # By RPC name. A handler takes the request, returns the response and raises an NpuscopeError to fail.
    # One that streams is a generator. While it waits it yields None each second, so that it can be stopped.
    handlers: Mapping[str, Handler]
    # Whether its handlers pass each call on to another server.
    is_forwarded: bool = False


class InProcessChannel:
    """Stands in for a gRPC channel, so that the generated stubs call services in this process."""

    def __init__(self, services: Iterable[Service]) -> None:
        self._handlers = {
            f"/{service.descriptor.full_name}/{name}": handler
            for service in services
            for name, handler in service.handlers.items()
        }

    def unary_unary(self, path: str, **_serializers: Any) -> Callable[..., Any]:
        return lambda request, **_call_options: self._handler(path)(request)

    def unary_stream(self, path: str, **_serializers: Any) -> Callable[..., Any]:
        def call(request: Any, **_call_options: Any) -> Iterator[Any]:
            with closing(self._handler(path)(request)) as responses:
                yield from (response for response in responses if response is not None)

        return call

    def _handler(self, path: str) -> Handler:
        if path not in self._handlers:
            raise not_served("this server", path)
        return self._handlers[path]


def not_served(server: str, path: str) -> NpuscopeError:
    return NpuscopeError(
        f"{server} does not serve {path.rpartition('.')[2]}; where services run apart, --server is the parser, "
        "and either `serve parser` or this command needs --tuner and --advisor"
    )
