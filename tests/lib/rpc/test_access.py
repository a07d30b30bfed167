import http.client
import ssl
from contextlib import closing

import grpc
import pytest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from npuscope.client import Client
from npuscope.errors import InvalidInputError, UnavailableError
from npuscope.rpc.access import Gate, Role, Security, UnauthenticatedError, required_role
from npuscope.rpc.address import Address
from npuscope.rpc.channel import Credentials
from npuscope.rpc.server import Listening, serve

TOKENS = {role: f"{role}-secret-0123456789" for role in ("collector", "reader", "admin")}
WRONG_TOKEN = "wrong-secret-0123456789"
Code = grpc.StatusCode


def who_may_call(service, method):
    if service in ("UploadService", "AgentService", "CheckAgentService"):
        return {"collector", "admin"}
    reads = service in ("TunerService", "AdvisorService", "ReportService", "QueryService")
    reads = reads or method.startswith(("Get", "List", "Watch"))
    return {"reader", "admin"} if reads else {"admin"}


@pytest.fixture(scope="module")
def by_token(every_service, certificate, tmp_path_factory):
    file = tmp_path_factory.mktemp("tokens") / "tokens"
    file.write_text("".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    with serve(every_service, Listening(security=Security(*certificate("server"), tokens_file=file))) as listening:
        yield listening


@pytest.fixture(scope="module")
def by_certificate(every_service, certificate):
    security = Security(*certificate("server"), client_ca=certificate("authority")[0])
    with serve(every_service, Listening(security=security)) as listening:
        yield listening


@pytest.fixture
def dial(certificate):
    def open_channel(listening, own=(None, None)):
        files = (certificate("authority")[0], own[1], own[0])
        tls = grpc.ssl_channel_credentials(*(file and file.read_bytes() for file in files))
        return grpc.secure_channel(str(listening.address), tls)

    return open_channel


def codes(channel, services, token=None):
    found = {}
    for service in services:
        for method in service.descriptor.methods:
            call = channel.unary_unary(f"/{service.descriptor.full_name}/{method.name}")
            metadata = [("authorization", f"Bearer {token}")] if token else []
            found[service.descriptor.name, method.name] = call.future(b"", metadata=metadata).code()
    assert len(found) > 15
    return found


def expected_for(role, found):
    return {rpc: Code.OK if role in who_may_call(*rpc) else Code.PERMISSION_DENIED for rpc in found}


@pytest.mark.parametrize("token", [None, WRONG_TOKEN, TOKENS["admin"][:-1]])
def test_every_rpc_refuses_a_missing_or_wrong_token(by_token, dial, every_service, token, caplog):
    with dial(by_token) as channel:
        assert set(codes(channel, every_service, token).values()) == {Code.UNAUTHENTICATED}
    assert caplog.records
    assert "secret" not in str([vars(record) for record in caplog.records])


@pytest.mark.parametrize("role", TOKENS)
def test_every_rpc_refuses_the_wrong_role(by_token, by_certificate, dial, certificate, every_service, role):
    with dial(by_token) as plain, dial(by_certificate, certificate(f"{role}:node7")) as mutual:
        for found in (codes(plain, every_service, TOKENS[role]), codes(mutual, every_service)):
            assert found == expected_for(role, found)


def test_every_rpc_refuses_a_missing_foreign_or_roleless_certificate(by_certificate, dial, certificate, every_service):
    for own, code in [
        ((None, None), Code.UNAVAILABLE),
        (certificate("admin", "another authority"), Code.UNAVAILABLE),
        (certificate("administrator"), Code.UNAUTHENTICATED),
    ]:
        with dial(by_certificate, own) as channel:
            assert set(codes(channel, every_service).values()) == {code}


def test_a_new_rpc_needs_an_admin_unless_it_plainly_reads():
    roles = [required_role("npuscope.v1.NewService", name) for name in ("RunCheck", "Listen", "GetCheck")]
    assert roles == [Role.ADMIN, Role.ADMIN, Role.READER]


def test_reflection_needs_a_credential(by_token, dial):
    with dial(by_token) as channel:
        request = reflection_pb2.ServerReflectionRequest(list_services="")
        answers = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(iter([request]))
        with pytest.raises(grpc.RpcError) as refusal:
            next(answers)
    assert refusal.value.code() == Code.UNAUTHENTICATED


def test_metrics_need_a_reader_and_the_probe_needs_nobody(by_token, by_certificate, certificate):
    def status(listening, path, token=None, own=None):
        context = ssl.create_default_context(cafile=certificate("authority")[0])
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if own:
            context.load_cert_chain(*certificate(own))
        with closing(http.client.HTTPSConnection(str(listening.metrics_address), context=context)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"} if token else {})
            return connection.getresponse().status

    tokens = (None, WRONG_TOKEN, TOKENS["collector"], TOKENS["reader"])
    assert [status(by_token, "/metrics", token) for token in tokens] == [401, 401, 403, 200]
    assert [status(by_certificate, "/metrics", own=own) for own in (None, "collector", "reader")] == [401, 403, 200]
    assert status(by_token, "/healthz") == status(by_certificate, "/healthz") == 200


def test_the_client_takes_its_credentials_from_the_environment(by_token, by_certificate, certificate, monkeypatch):
    with Client.connect(str(by_token.address)) as client, pytest.raises(UnavailableError, match="without TLS"):
        client.runs()
    monkeypatch.setenv("NPUSCOPE_TLS_CA", str(certificate("authority")[0]))
    with Client.connect(str(by_token.address)) as client, pytest.raises(UnauthenticatedError, match="NPUSCOPE_TOKEN"):
        client.runs()
    monkeypatch.setenv("NPUSCOPE_CLIENT_CERT", str(certificate("reader")[0]))
    monkeypatch.setenv("NPUSCOPE_CLIENT_KEY", str(certificate("reader")[1]))
    with Client.connect(str(by_certificate.address)) as client:
        assert client.runs() == []
    monkeypatch.setenv("NPUSCOPE_TOKEN", TOKENS["reader"] + "\n")
    with Client.connect(str(by_token.address)) as client:
        assert client.runs() == []
    assert "secret" not in repr(Credentials.from_environment())


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "node7", "localhost.example"])
def test_beyond_loopback_it_needs_both_tls_and_credentials(host, tmp_path):
    """Only the settings are checked: nothing is bound."""
    outside, file = Address(host, 1), tmp_path / "file"
    for security in (Security(), Security(tokens_file=file), Security(file, file)):
        for addresses in ({"address": outside}, {"metrics_address": outside}):
            with pytest.raises(InvalidInputError, match="refusing to listen"):
                Listening(security=security, **addresses)
    for security in (Security(insecure=True), Security(file, file, file), Security(file, file, tokens_file=file)):
        assert Listening(outside, outside, security).address == outside


def test_a_tokens_file_is_read_as_people_save_it(tmp_path):
    file, token = tmp_path / "tokens", TOKENS["reader"]
    file.write_bytes(f"\ufeff# Ours\r\n\r\n Reader\t{token} \r\nCOLLECTOR  {token}".encode())
    gate = Gate(Security(tokens_file=file))
    for role in (Role.READER, Role.COLLECTOR):
        assert gate.admit(role, f"bearer {token}", None) is None


@pytest.mark.parametrize("text", ["", "# none\n", WRONG_TOKEN, f"{WRONG_TOKEN} reader", "reader secret"])
def test_a_bad_tokens_file_is_refused_without_quoting_it(tmp_path_factory, text):
    file = tmp_path_factory.mktemp("bad") / "tokens"
    file.write_text(text)
    with pytest.raises(InvalidInputError, match=r"line 1|no token") as refusal:
        Gate(Security(tokens_file=file))
    assert "secret" not in str(refusal.value)
