"""Serves services over gRPC, with credentials, health, reflection, metrics and a graceful stop."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import unquote

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc
from prometheus_client import Counter, Histogram

from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.rpc.access import Gate, Role, Security, required_role
from npuscope.rpc.address import Address
from npuscope.rpc.loopback import Connection
from npuscope.rpc.monitoring import serve_metrics
from npuscope.rpc.service import ON_CALL_END, Service
from npuscope.rpc.status import FORWARDED, FROM_SERVICE, status_of

logger = logging.getLogger(__name__)

ANY_LOOPBACK_PORT = Address("127.0.0.1", 0)
MAX_REQUEST_BYTES = 8 << 20
# A stream or a forwarded call holds one while it waits.
_THREADS = 64
_GRACE_S = 20
_LONGEST_MESSAGE = 600
_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    # Otherwise a second server could bind the same port, and take half of the calls.
    ("grpc.so_reuseport", 0),
    ("grpc.http2.min_ping_interval_without_data_ms", 10_000),
    # Clients then look the name up again, and find new replicas.
    ("grpc.max_connection_age_ms", 300_000),
]

# Raises unless the caller has the role.
Admit = Callable[[Role | None, grpc.ServicerContext], None]

_CALLS = Counter("npuscope_rpcs", "RPCs answered.", ["method", "code"])
_SECONDS = Histogram("npuscope_rpc_seconds", "Time to answer an RPC.", ["method"], buckets=(0.01, 0.1, 1, 10, 60))


@dataclass(frozen=True)
class Listening:
    address: Address = ANY_LOOPBACK_PORT
    metrics_address: Address = ANY_LOOPBACK_PORT
    security: Security = Security()  # noqa: RUF009 (it is frozen)

    def __post_init__(self) -> None:
        self.security.check(self.address)
        self.security.check(self.metrics_address)


@contextmanager
def serve(services: Sequence[Service], listening: Listening) -> Iterator[Listening]:
    """Yields the addresses in use. On leaving, calls under way get time to finish."""
    gate = Gate(listening.security, is_public=not listening.address.is_loopback)
    names = [service.descriptor.full_name for service in services]
    with serve_metrics(listening.metrics_address, listening.security, gate) as metrics_address:
        server = grpc.server(ThreadPoolExecutor(_THREADS), options=_OPTIONS)
        address = replace(listening.address, port=_bind(server, listening))
        admit, stopping = partial(_admit, gate, address), threading.Event()
        server.add_generic_rpc_handlers([_handlers(service, admit, stopping) for service in services])
        described = _GuardedReflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], admit)
        reflection_pb2_grpc.add_ServerReflectionServicer_to_server(described, server)  # type: ignore[no-untyped-call]
        checks = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(checks, server)
        for name in names:
            checks.set(name, health_pb2.HealthCheckResponse.SERVING)
        server.start()
        try:
            logger.info("listening", extra={"address": address, "metrics": metrics_address, "services": names})
            yield Listening(address, metrics_address, listening.security)
        finally:
            stopping.set()
            checks.enter_graceful_shutdown()
            server.stop(_GRACE_S).wait()
            logger.info("stopped")


def _bind(server: grpc.Server, listening: Listening) -> int:
    security = listening.security
    try:
        if not (security.tls_cert and security.tls_key):
            return server.add_insecure_port(str(listening.address))
        tls = grpc.ssl_server_credentials(
            [(security.tls_key.read_bytes(), security.tls_cert.read_bytes())],
            root_certificates=security.client_ca.read_bytes() if security.client_ca else None,
            require_client_auth=bool(security.client_ca),
        )
        return server.add_secure_port(str(listening.address), tls)
    except RuntimeError as error:
        raise UnavailableError(
            f"cannot listen on {listening.address}: the port is taken, or the address is not this machine's"
        ) from error


def _handlers(service: Service, admit: Admit, stopping: threading.Event) -> grpc.GenericRpcHandler:
    handlers = {name: _method(service, name, admit, stopping) for name in service.handlers}
    return grpc.method_handlers_generic_handler(service.descriptor.full_name, handlers)


def _method(service: Service, name: str, admit: Admit, stopping: threading.Event) -> grpc.RpcMethodHandler[Any, Any]:
    method, handler = service.descriptor.methods_by_name[name], service.handlers[name]
    role, label = required_role(service.descriptor.full_name, name), f"{service.descriptor.name}/{name}"

    def start(request: Any, context: grpc.ServicerContext) -> Any:
        admit(role, context)
        metadata: Any = context.invocation_metadata()
        if service.is_forwarded and FORWARDED in dict(metadata):
            raise NpuscopeError("the --tuner or --advisor of `serve parser` is the address of a parser")
        return handler(request)

    def answer(request: Any, context: grpc.ServicerContext) -> Any:
        with _reporting(label, context):
            return start(request, context)

    def stream(request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        ON_CALL_END.set(context.add_callback)
        with _reporting(label, context), closing(start(request, context)) as responses:
            for response in responses:
                if response is not None:
                    yield response
                elif not context.is_active():
                    return
                elif stopping.is_set():
                    raise UnavailableError("the server is stopping; try again")

    serializers = GetMessageClass(method.input_type).FromString, GetMessageClass(method.output_type).SerializeToString
    if method.server_streaming:
        return grpc.unary_stream_rpc_method_handler(stream, *serializers)
    return grpc.unary_unary_rpc_method_handler(answer, *serializers)


@contextmanager
def _reporting(method: str, context: grpc.ServicerContext) -> Iterator[None]:
    """Counts the call, and turns its error into a status."""
    started, code = time.monotonic(), grpc.StatusCode.OK
    try:
        yield
    except Exception as error:
        code, message = status_of(error)
        message = message[:_LONGEST_MESSAGE]
        level = logging.DEBUG if code is grpc.StatusCode.NOT_FOUND else logging.WARNING
        fields = {"method": method, "code": code.name, "error": message, "peer": context.peer()}
        logger.log(level, "call failed", extra=fields, exc_info=not isinstance(error, NpuscopeError))
        context.set_trailing_metadata(((FROM_SERVICE, "1"),))
        context.abort(code, message)
    finally:
        _CALLS.labels(method, code.name).inc()
        _SECONDS.labels(method).observe(time.monotonic() - started)


def _admit(gate: Gate, address: Address, role: Role | None, context: grpc.ServicerContext) -> None:
    metadata: Any = context.invocation_metadata()
    common_name: Any = next(iter(context.auth_context().get("x509_common_name", ())), b"")
    # Such as ipv6:%5B::1%5D:40312.
    host, _, port = unquote(context.peer()).partition(":")[2].rpartition(":")
    connection = Connection(Address(host.strip("[]"), int(port)), address) if port.isdecimal() else None
    gate.admit(role, dict(metadata).get("authorization"), common_name.decode(errors="replace"), connection)


class _GuardedReflection(reflection.ReflectionServicer):
    def __init__(self, names: Sequence[str], admit: Admit) -> None:
        super().__init__(names)
        self._admit = admit

    def ServerReflectionInfo(self, request_iterator: Any, context: Any) -> Any:
        with _reporting("ServerReflection/ServerReflectionInfo", context):
            self._admit(None, context)
        return super().ServerReflectionInfo(request_iterator, context)
