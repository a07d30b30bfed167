"""Passes calls on to another server, so that one address reaches services that run apart."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from google.protobuf.descriptor import MethodDescriptor, ServiceDescriptor
from google.protobuf.message_factory import GetMessageClass

from npuscope.errors import NpuscopeError
from npuscope.rpc.access import ForbiddenError, UnauthenticatedError
from npuscope.rpc.channel import Channel
from npuscope.rpc.service import Handler, Service


def forwarded(descriptor: ServiceDescriptor, channel: Channel) -> Service:
    """This server checks the caller's role. The other one sees only the channel's own credentials."""
    return Service(descriptor, {each.name: _handler(each, channel) for each in descriptor.methods}, is_forwarded=True)


def _handler(method: MethodDescriptor, channel: Channel) -> Handler:
    make_call: Callable[..., Handler] = channel.unary_stream if method.server_streaming else channel.unary_unary
    call = make_call(
        f"/{method.containing_service.full_name}/{method.name}",
        request_serializer=GetMessageClass(method.input_type).SerializeToString,
        response_deserializer=GetMessageClass(method.output_type).FromString,
    )

    def answer(request: Any) -> Any:
        with _refusals_explained():
            return call(request)

    def stream(request: Any) -> Iterator[Any]:
        with _refusals_explained():
            yield from call(request)

    return stream if method.server_streaming else answer


@contextmanager
def _refusals_explained() -> Iterator[None]:
    """Passed on as it is, a refusal would send the caller to check a token that was good."""
    try:
        yield
    except (UnauthenticatedError, ForbiddenError) as error:
        raise NpuscopeError(f"the server passed the call on, and needs a credential of its own: {error}") from error
