"""A client's connection to one server."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import grpc

from npuscope.environment import read_setting
from npuscope.errors import InvalidInputError, NpuscopeError, UnavailableError
from npuscope.rpc.access import TOKEN, UnauthenticatedError, read_secret
from npuscope.rpc.address import Address
from npuscope.rpc.service import ON_CALL_END, not_served
from npuscope.rpc.status import FORWARDED, FROM_SERVICE, error_of

_DEADLINE_S = 900
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    # Otherwise channels to one address share a connection, and its back-off.
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 2_000),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_CUT_OFF = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED)


class UnreachableError(UnavailableError):
    """No answer came from the server."""


@dataclass(frozen=True)
class Credentials:
    """What a client trusts and shows. TLS is used with any of the three files, and beyond loopback."""

    token: str | None = field(default=None, repr=False)
    tls_ca: Path | None = None
    client_cert: Path | None = None
    client_key: Path | None = None
    # Allows plain text beyond loopback.
    insecure: bool = False

    @staticmethod
    def from_environment() -> Credentials:
        def path(name: str) -> Path | None:
            return Path(value) if (value := read_setting(name)) else None

        insecure = (read_setting("INSECURE") or "").lower() in ("1", "true", "yes", "on")
        token = read_token(path("TOKEN_FILE"))
        return Credentials(token, path("TLS_CA"), path("CLIENT_CERT"), path("CLIENT_KEY"), insecure)


def read_token(file: Path | None) -> str | None:
    """From the file or NPUSCOPE_TOKEN. No option takes a token, as any user can read a command line."""
    if not file:
        return read_setting("TOKEN")
    return read_secret(file, "--token-file or NPUSCOPE_TOKEN_FILE").decode("utf-8-sig", errors="replace")


class Channel:
    """Stands in for a gRPC channel under the generated stubs. It sends the token, and raises NpuscopeError."""

    def __init__(self, server: str, credentials: Credentials, *, forwards: bool = False) -> None:
        self._address = Address.parse(server)
        self._metadata = _authorization(credentials.token) + (((FORWARDED, "1"),) if forwards else ())
        files = (credentials.tls_ca, credentials.client_key, credentials.client_cert)
        if bool(credentials.client_cert) != bool(credentials.client_key):
            raise InvalidInputError("a client certificate needs both NPUSCOPE_CLIENT_CERT and NPUSCOPE_CLIENT_KEY")
        self._uses_tls = any(files) or not (self._address.is_loopback or credentials.insecure)
        target = f"dns:///{self._address}"
        if self._uses_tls:
            self._channel = grpc.secure_channel(target, _tls(credentials), _OPTIONS)
        else:
            self._channel = grpc.insecure_channel(target, _OPTIONS)

    def unary_unary(self, path: str, **serializers: Any) -> Callable[..., Any]:
        method = self._channel.unary_unary(path, **serializers)

        def call(request: Any, timeout: float = _DEADLINE_S) -> Any:
            try:
                return method(request, timeout=timeout, metadata=self._metadata)
            except grpc.RpcError as error:
                raise self._explain(error, path) from error

        return call

    def unary_stream(self, path: str, **serializers: Any) -> Callable[..., Any]:
        method = self._channel.unary_stream(path, **serializers)

        def call(request: Any, timeout: float | None = None) -> Iterator[Any]:
            responses = method(request, timeout=timeout, metadata=self._metadata)
            # A server that passes a stream on waits here, and would not notice that its own client has left.
            if on_call_end := ON_CALL_END.get():
                on_call_end(responses.cancel)
            try:
                yield from responses
            except grpc.RpcError as error:
                raise self._explain(error, path) from error
            finally:
                responses.cancel()

        return call

    def close(self) -> None:
        self._channel.close()

    def _explain(self, error: grpc.RpcError, path: str) -> NpuscopeError:
        code, details = error.code(), error.details() or ""
        if code is grpc.StatusCode.UNAUTHENTICATED:
            return UnauthenticatedError(
                f"{self._address} refused: {details}; set NPUSCOPE_TOKEN or NPUSCOPE_TOKEN_FILE"
            )
        trailers: Any = error.trailing_metadata() or ()
        if FROM_SERVICE in dict(trailers):
            return error_of(code, details)
        if code is grpc.StatusCode.UNIMPLEMENTED:
            return not_served(str(self._address), path)
        if code in _CUT_OFF:
            expects = "with TLS, under a certificate that is trusted" if self._uses_tls else "without TLS"
            reason = details.rpartition("last error: ")[2]
            return UnreachableError(f"cannot reach {self._address}; is npuscope serving there, {expects}? ({reason})")
        return error_of(code, f"{self._address} answered {code.name}: {details}")


def _tls(credentials: Credentials) -> grpc.ChannelCredentials:
    authority, key, certificate = credentials.tls_ca, credentials.client_key, credentials.client_cert
    return grpc.ssl_channel_credentials(
        authority.read_bytes() if authority else None,
        read_secret(key, "--client-key or NPUSCOPE_CLIENT_KEY") if key else None,
        certificate.read_bytes() if certificate else None,
    )


def _authorization(token: str | None) -> tuple[tuple[str, str], ...]:
    if token is None:
        return ()
    if not TOKEN.fullmatch(token.strip()):
        raise InvalidInputError("a token is one word of 16 or more ASCII characters")
    return (("authorization", f"Bearer {token.strip()}"),)
