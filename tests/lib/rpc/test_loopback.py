"""A loopback server without credentials, called by real OS users."""

import json
import os
import socket
from contextlib import ExitStack

import pytest

from npuscope.errors import InvalidInputError
from npuscope.rpc import loopback
from npuscope.rpc.access import Gate, Role, Security, parse_local_users
from npuscope.rpc.address import Address
from npuscope.rpc.loopback import Connection, client_uid
from npuscope.rpc.server import Listening, serve
from npuscope_cli.serving.options import listening
from tests.support.other_user import PARSER, addresses, answers, answers_as, start_as
from tests.support.requirements import missing

OWNER, STRANGER = 61_001, 61_002
ADMITTED = {"list": "OK", "delete": "OK", "reflection": "OK", "health": "OK", "/metrics": 200, "/healthz": 200}
REFUSED = ADMITTED | dict.fromkeys(("list", "delete", "reflection"), "PERMISSION_DENIED") | {"/metrics": 403}


@pytest.fixture
def _root():
    if os.geteuid() != 0:
        missing("only root can become another user")


@pytest.mark.usefixtures("_root")
def test_another_user_gets_only_health_on_every_loopback_address_even_with_insecure():
    hosts = ["127.0.0.1", "127.0.0.2", "::1", "::ffff:127.0.0.1", "localhost"]
    setups = [Listening(Address(host, 0), Address(host, 0)) for host in hosts]
    # A collector takes --insecure to reach its parser in plain text.
    setups.append(Listening(security=Security(insecure=True)))
    with ExitStack() as stack:
        servers = [addresses(stack.enter_context(serve([PARSER], setup))) for setup in setups]
        assert [answers(*server) for server in servers] == [ADMITTED] * len(servers)
        assert answers_as(STRANGER, *servers) == [REFUSED] * len(servers)


@pytest.mark.usefixtures("_root")
def test_a_users_server_admits_that_user_and_root():
    with start_as(OWNER) as process:
        server, own_answers = json.loads(process.stdout.readline())
        assert own_answers == answers(*server) == ADMITTED
        assert answers_as(STRANGER, server) == [REFUSED]


@pytest.mark.usefixtures("_root")
def test_a_listed_user_has_the_listed_role(monkeypatch):
    with ExitStack() as stack:
        servers = []
        for users in (f"{STRANGER}:reader", f"{OWNER}:reader, {STRANGER}:Admin\n", f"{OWNER}:admin"):
            monkeypatch.setenv("NPUSCOPE_LOCAL_USERS", users)
            setup = listening("127.0.0.1:0", "127.0.0.1:0", None, None, None, None, insecure=False)
            servers.append(addresses(stack.enter_context(serve([PARSER], setup))))
        assert answers_as(STRANGER, *servers) == [ADMITTED | {"delete": "PERMISSION_DENIED"}, ADMITTED, REFUSED]


def test_a_kernel_that_does_not_answer_admits_nobody(monkeypatch):
    monkeypatch.setattr(loopback, "_NETLINK_SOCK_DIAG", 31)
    with serve([PARSER], Listening()) as server:
        assert answers(*addresses(server)) == REFUSED


def test_a_closed_socket_or_a_listener_on_its_port_has_no_user():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        connection = Connection(Address(*client.getsockname()), Address(*server.getsockname()))
        assert client_uid(connection) == os.geteuid()
        client.close()
        assert client_uid(connection) is None
        assert client_uid(Connection(connection.server, Address("127.0.0.1", 1))) is None


def test_a_port_that_was_opened_on_purpose_asks_for_no_user():
    """Nothing is bound."""
    client, security = Address("192.0.2.1", 1), Security(insecure=True)
    assert Gate(security).admit(Role.READER, None, None, Connection(client, Address("0.0.0.0", 2))) is None
    assert Gate(security, is_public=True).admit(Role.ADMIN, None, None) is None


def test_local_users_are_named_or_numbered_and_mistakes_are_refused(tmp_path):
    assert parse_local_users("root:reader,0:collector") == {0: {Role.READER, Role.COLLECTOR}}
    for text in ("root", "root:writer", ":admin", "no-such-user:admin"):
        with pytest.raises(InvalidInputError, match="NPUSCOPE_LOCAL_USERS"):
            parse_local_users(text)
    with pytest.raises(InvalidInputError, match="without --tokens-file"):
        Listening(security=Security(tokens_file=tmp_path, local_users={1: {Role.READER}}))
