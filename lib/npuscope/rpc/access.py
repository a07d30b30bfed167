"""Who may call what."""

import enum
import hashlib
import os
import pwd
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npuscope.errors import InvalidInputError, NpuscopeError
from npuscope.rpc.address import Address
from npuscope.rpc.loopback import Connection, client_uid

TOKEN = re.compile(r"[!-~]{16,4096}")
_COLLECTOR_SERVICES = {"npuscope.v1.UploadService", "npuscope.v1.AgentService", "npuscope.v1.CheckAgentService"}
# These cannot change anything, since only the parser writes the store.
_READING_SERVICES = {f"npuscope.v1.{name}Service" for name in ("Tuner", "Advisor", "Report", "Query")}
_READING_METHOD = re.compile(r"(Get|List|Watch)[A-Z]")


class UnauthenticatedError(NpuscopeError):
    """The caller has no credential, or a wrong one."""


class ForbiddenError(NpuscopeError):
    """The caller's role does not allow the call."""


class Role(enum.StrEnum):
    COLLECTOR = "collector"
    READER = "reader"
    ADMIN = "admin"


def required_role(service: str, method: str) -> Role:
    """A method that is not plainly a collector's or a reader's needs an admin, so a new one is safe by default."""
    if service in _COLLECTOR_SERVICES:
        return Role.COLLECTOR
    if service in _READING_SERVICES or _READING_METHOD.match(method):
        return Role.READER
    return Role.ADMIN


@dataclass(frozen=True)
class Security:
    """A server's certificate, and the credentials that it accepts."""

    tls_cert: Path | None = None
    tls_key: Path | None = None
    client_ca: Path | None = None
    tokens_file: Path | None = None
    insecure: bool = False
    # By user id: whom a loopback port without credentials admits, besides the server's own user and root.
    local_users: Mapping[int, set[Role]] = field(default_factory=dict, hash=False)

    @property
    def needs_credentials(self) -> bool:
        return bool(self.tokens_file or self.client_ca)

    def check(self, address: Address) -> None:
        if bool(self.tls_cert) != bool(self.tls_key) or (self.client_ca and not self.tls_cert):
            raise InvalidInputError("TLS needs both --tls-cert and --tls-key")
        if self.local_users and self.needs_credentials:
            raise InvalidInputError("NPUSCOPE_LOCAL_USERS is for a server without --tokens-file and --client-ca")
        if not (address.is_loopback or self.insecure or (self.tls_cert and self.needs_credentials)):
            raise InvalidInputError(
                f"refusing to listen on {address} without TLS and credentials: give --tls-cert, --tls-key and "
                "--tokens-file or --client-ca, or else --insecure"
            )


class Gate:
    """Tells a caller's roles from its token or certificate or, on a server that takes neither, from its OS user."""

    def __init__(self, security: Security, *, is_public: bool = False) -> None:
        """`is_public` says that gRPC is served beyond loopback. Without credentials, no port then hides anything."""
        self._needs_credentials = security.needs_credentials
        self._is_public = is_public
        self._roles_by_hash = _read_tokens(security.tokens_file) if security.tokens_file else {}
        self._roles_by_uid = {**security.local_users, 0: {Role.ADMIN}, os.geteuid(): {Role.ADMIN}}

    def admit(
        self,
        needed: Role | None,
        authorization: str | None,
        common_name: str | None,
        connection: Connection | None = None,
    ) -> None:
        """Without a `needed` role, any role will do. `common_name` is that of a verified certificate."""
        if self._needs_credentials:
            roles = self._roles_of_credential(authorization, common_name)
            if not roles:
                raise UnauthenticatedError("the token or client certificate is missing or not accepted")
        elif self._is_public or (connection and not connection.server.is_loopback):
            return
        else:
            roles = self._roles_of_user(connection)
        if needed and roles.isdisjoint({needed, Role.ADMIN}):
            raise ForbiddenError(f"this needs the {needed} role, and the caller has {', '.join(sorted(roles))}")

    def _roles_of_user(self, connection: Connection | None) -> set[Role]:
        uid = client_uid(connection) if connection else None
        if uid is None:
            raise ForbiddenError("the server cannot tell which OS user is calling; start it with --tokens-file")
        if uid not in self._roles_by_uid:
            raise ForbiddenError(
                f"the server admits only its own OS user and root, not user {uid}; "
                "to share it, start it with NPUSCOPE_LOCAL_USERS or --tokens-file"
            )
        return self._roles_by_uid[uid]

    def _roles_of_credential(self, authorization: str | None, common_name: str | None) -> set[Role]:
        if authorization is None:
            return {role for role in Role if role == (common_name or "").partition(":")[0]}
        scheme, _, token = authorization.partition(" ")
        return self._roles_by_hash.get(_hash(token.strip()), set()) if scheme.lower() == "bearer" else set()


def parse_local_users(text: str) -> dict[int, set[Role]]:
    """Such as `prometheus:reader, 1001:admin`."""
    roles = defaultdict(set)
    for entry in text.replace(",", " ").split():
        user, _, role = entry.partition(":")
        if role.lower() not in list(Role):
            raise InvalidInputError(
                f"NPUSCOPE_LOCAL_USERS has {entry!r}; give USER:ROLE, with one of {', '.join(Role)}"
            )
        try:
            roles[int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid].add(Role(role.lower()))
        except KeyError:
            raise InvalidInputError(f"NPUSCOPE_LOCAL_USERS names {user!r}, who is no user of this machine") from None
    return dict(roles)


def read_secret(path: Path, setting: str) -> bytes:
    """A refusal does not quote the path, which may be the secret itself, given by mistake."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise InvalidInputError(
            f"the file that {setting} names cannot be read ({error.strerror}); give its path, not what it holds"
        ) from None


def _hash(token: str) -> bytes:
    """Looking up a hash takes a time that tells nothing about the token."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


def _read_tokens(path: Path) -> dict[bytes, set[Role]]:
    roles = defaultdict(set)
    text = read_secret(path, "--tokens-file or NPUSCOPE_TOKENS_FILE").decode("utf-8-sig", errors="replace")
    for number, line in enumerate(text.splitlines(), start=1):
        words = line.split()
        if not words or words[0].startswith("#"):
            continue
        if len(words) != 2 or words[0].lower() not in list(Role) or not TOKEN.fullmatch(words[1]):
            raise InvalidInputError(
                f"{path}, line {number}: expected a role ({', '.join(Role)}), a space, "
                "and a token of 16 or more ASCII characters"
            )
        roles[_hash(words[1])].add(Role(words[0].lower()))
    if not roles:
        raise InvalidInputError(f"{path} holds no token")
    return dict(roles)
