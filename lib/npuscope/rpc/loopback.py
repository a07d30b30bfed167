"""Which OS user is at the other end of a loopback connection.

Linux answers through sock_diag(7). Asked for one socket by its two addresses, it does a hash lookup, whereas reading
/proc/net/tcp would list every socket of the machine.
"""

import ipaddress
import socket
import struct
from dataclasses import dataclass

from npuscope.rpc.address import Address

_NETLINK_SOCK_DIAG = 4
_SOCK_DIAG_BY_FAMILY = 20
_NLM_F_REQUEST = 1
_EVERY_STATE = _NO_COOKIE = 0xFFFFFFFF
_TCP_LISTEN = 10
_TIMEOUT_S = 5
# nlmsghdr: length, type, flags, sequence number, sender.
_HEADER = struct.Struct("=IHHII")
# The start of inet_diag_sockid, in network order: own port, peer's port, own address, peer's address.
_ENDS = struct.Struct("!HH16s16s")
# inet_diag_req_v2: family, protocol, states, the ends, and the cookie's two halves. Any interface, no extensions.
_REQUEST = struct.Struct(f"=BB2xI{_ENDS.size}s4xII")
# Of inet_diag_msg: state, user id, inode.
_ANSWER = struct.Struct("=xB62xII")


@dataclass(frozen=True)
class Connection:
    client: Address
    # As the server bound it.
    server: Address


def client_uid(connection: Connection) -> int | None:
    """The user who opened the client's socket. None if it is closed, or the kernel does not say."""
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel:
            kernel.settimeout(_TIMEOUT_S)
            kernel.send(_request(connection))
            answer, (sender, _) = kernel.recvfrom(4096)
    except OSError, ValueError:
        return None
    if sender != 0 or _HEADER.unpack_from(answer)[1] != _SOCK_DIAG_BY_FAMILY:
        return None
    state, uid, inode = _ANSWER.unpack_from(answer, _HEADER.size)
    # A closed socket has no inode, and can show root as its user. Without a match, Linux offers the port's listener.
    return int(uid) if inode and state != _TCP_LISTEN else None


def _request(connection: Connection) -> bytes:
    client = _ip(connection.client.host)
    family, localhost = (socket.AF_INET, "127.0.0.1") if client.version == 4 else (socket.AF_INET6, "::1")
    server = _ip(localhost if connection.server.host == "localhost" else connection.server.host)
    ends = _ENDS.pack(connection.client.port, connection.server.port, client.packed, server.packed)
    body = _REQUEST.pack(family, socket.IPPROTO_TCP, _EVERY_STATE, ends, _NO_COOKIE, _NO_COOKIE)
    return _HEADER.pack(_HEADER.size + len(body), _SOCK_DIAG_BY_FAMILY, _NLM_F_REQUEST, 0, 0) + body


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(host)
    return address.ipv4_mapped or address if isinstance(address, ipaddress.IPv6Address) else address
