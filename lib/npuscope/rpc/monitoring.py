"""The HTTP endpoint: /metrics for Prometheus, guarded like the RPCs, and /healthz for probes."""

import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import generate_latest

from npuscope.errors import InvalidInputError, UnavailableError
from npuscope.rpc.access import ForbiddenError, Gate, Role, Security, UnauthenticatedError, read_secret
from npuscope.rpc.address import Address
from npuscope.rpc.loopback import Connection

_TEXT_FORMAT = "text/plain; version=0.0.4; charset=utf-8"
_STOP_CHECK_S = 0.25


class _Server(ThreadingHTTPServer):
    def __init__(self, address: Address, gate: Gate) -> None:
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        self.gate = gate
        super().__init__((address.host, address.port), _Handler)

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that hangs up or fails its handshake is not worth a traceback."""


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        status, body = self._answer(self.path.partition("?")[0])
        self.send_response(status)
        self.send_header("Content-Type", _TEXT_FORMAT)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Scrapes and probes would drown the log."""

    def _answer(self, path: str) -> tuple[HTTPStatus, bytes]:
        if path == "/healthz":
            return HTTPStatus.OK, b"ok\n"
        if path != "/metrics":
            return HTTPStatus.NOT_FOUND, b"try /metrics or /healthz\n"
        connection = Connection(Address(*self.client_address[:2]), Address(*self.server.socket.getsockname()[:2]))
        try:
            self.server.gate.admit(Role.READER, self.headers.get("Authorization"), self._common_name(), connection)
        except UnauthenticatedError as error:
            return HTTPStatus.UNAUTHORIZED, str(error).encode()
        except ForbiddenError as error:
            return HTTPStatus.FORBIDDEN, str(error).encode()
        return HTTPStatus.OK, generate_latest()

    def _common_name(self) -> str | None:
        certificate: Any = self.connection.getpeercert() if isinstance(self.connection, ssl.SSLSocket) else None
        subject = certificate["subject"] if certificate else ()
        return next((value for part in subject for name, value in part if name == "commonName"), None)


def tls_context(security: Security) -> ssl.SSLContext | None:
    if not (security.tls_cert and security.tls_key):
        return None
    # OpenSSL does not say which of its files it could not read.
    read_secret(security.tls_key, "--tls-key or NPUSCOPE_TLS_KEY")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(security.tls_cert, security.tls_key, password="")
        if security.client_ca:
            context.load_verify_locations(security.client_ca)
            # A probe has no certificate.
            context.verify_mode = ssl.CERT_OPTIONAL
    except OSError as error:
        raise InvalidInputError(
            f"--tls-cert, --tls-key and --client-ca must be PEM files, with the key unencrypted and matching: {error}"
        ) from error
    return context


@contextmanager
def serve_metrics(address: Address, security: Security, gate: Gate) -> Iterator[Address]:
    context = tls_context(security)
    try:
        server = _Server(address, gate)
    except OSError as error:
        raise UnavailableError(f"cannot serve metrics on {address}: {error.strerror}") from error
    if context:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    with server:
        threading.Thread(target=server.serve_forever, args=(_STOP_CHECK_S,), daemon=True).start()
        try:
            yield replace(address, port=server.server_port)
        finally:
            server.shutdown()
