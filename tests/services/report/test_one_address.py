"""A parser, a tuner and an advisor on ports of their own, and clients that know only the parser's."""

from contextlib import ExitStack, suppress

import pytest

from npuscope.client import Client
from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.rpc.access import ForbiddenError, Security
from npuscope.rpc.address import Address
from npuscope.rpc.channel import Credentials
from npuscope.rpc.server import Listening
from npuscope.v1.advisor_pb2 import ListRulesRequest
from npuscope.v1.query_pb2 import QueryRequest
from npuscope.v1.run_pb2 import Location
from npuscope_cli.output import to_json
from npuscope_cli.serving import servers
from npuscope_parser.local import ingest
from tests.support.checks import write_job_with_a_slow_rank
from tests.support.command_line import command
from tests.support.mesh import SLOW_RANK, ThreadRunner
from tests.support.servers import LOOPBACK, free_port
from tests.support.waiting import wait_for

TOKENS = {role: f"{role}-0123456789abcdef" for role in ("reader", "collector")}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    write_job_with_a_slow_rank(folder := tmp_path_factory.mktemp("job"))
    return folder


@pytest.fixture
def start(store, job, monkeypatch):
    """Serves one service over a store that holds the run `job`, and returns its address."""
    ingest(store, job, "job")
    monkeypatch.setattr(servers, "open_runner", lambda _: ThreadRunner(paused=True))
    with ExitStack() as stack:

        def serve(name, listening=None, **addresses):
            running = servers.running_services([name], store.settings, listening or Listening(), addresses=addresses)
            return str(stack.enter_context(running).address)

        yield serve


def test_the_parser_answers_for_all(start, store, tmp_path):
    address = start("parser", tuner=start("tuner"), advisor=start("advisor"))
    client, local = Client.connect(address), Client.open(str(store.settings.data_dir))

    report = client.report("job")

    assert report == local.report()
    assert to_json(report).decode() == command(store.settings.data_dir, "report", "--json").stdout
    expected = Location(rank=SLOW_RANK, host="node000", device=SLOW_RANK, device_may_be_renumbered=True)
    assert list(report.causes[0].locations) == [expected]
    assert client.query("SELECT count(*) AS n FROM ranks").to_pylist() == [{"n": 4}]
    compared = command(tmp_path, "compare", "job", "--baseline-rank=0", "--candidate-rank=2", "--server", address)
    assert "MatMul" in compared.stdout
    text = command(tmp_path, "report", "--server", address, "--out", tmp_path / "out").stdout
    for shown in (text, (tmp_path / "out" / "report.html").read_text()):
        assert "Main cause: Slow compute (rank 2), on node000, device 2." in shown
        assert "Where: node000, device 2. Device numbers are the job" in shown
    client.close()
    local.close()


def test_a_query_that_its_client_leaves_ends_behind_the_parser_too(start):
    def is_answered():
        with suppress(UnavailableError):
            return client.query("SELECT 7 AS n").to_pylist() == [{"n": 7}]

    with Client.connect(start("parser", tuner=start("tuner"))) as client:
        for _ in range(4):
            with pytest.raises(NpuscopeError):
                list(client.sql.Query(QueryRequest(sql="SELECT sleep_ms(50_000)"), timeout=0.5))
        wait_for(is_answered, timeout_s=30)


def test_a_parser_that_lacks_the_addresses_says_so_and_a_client_can_give_them(start):
    parser = start("parser")
    with Client.connect(parser) as client, pytest.raises(NpuscopeError, match="needs --tuner and --advisor"):
        client.report()
    with Client.connect(parser, start("tuner"), start("advisor")) as client:
        assert client.report().causes[0].ranks == [SLOW_RANK]


def test_a_parser_that_is_given_its_own_address_makes_no_loop(start):
    own = Address(LOOPBACK, free_port())
    with (
        Client.connect(start("parser", Listening(own), advisor=str(own))) as client,
        pytest.raises(NpuscopeError, match="is the address of a parser"),
    ):
        client.advisor.ListRules(ListRulesRequest())


def test_the_parser_checks_the_callers_role_and_shows_its_own_token(start, tmp_path, monkeypatch):
    (tmp_path / "tokens").write_text("".join(f"{role} {token}\n" for role, token in TOKENS.items()))
    guarded = Listening(security=Security(tokens_file=tmp_path / "tokens"))
    advisor = start("advisor", guarded)
    without_token = start("parser", guarded, advisor=advisor)
    monkeypatch.setenv("NPUSCOPE_TOKEN", TOKENS["reader"])
    with_token = start("parser", guarded, advisor=advisor)

    def rules(address, role):
        with Client.connect(address, credentials=Credentials(TOKENS[role])) as client:
            return client.advisor.ListRules(ListRulesRequest()).rules

    assert rules(with_token, "reader")
    with pytest.raises(ForbiddenError):
        rules(with_token, "collector")
    with pytest.raises(NpuscopeError, match="needs a credential of its own"):
        rules(without_token, "reader")
