"""A reader's SQL, through a real server. Every file that a query names is the test's own."""

from contextlib import closing, contextmanager
from dataclasses import replace

import pytest

from npuscope.client import Client
from npuscope.errors import InvalidInputError, LimitError, RunChangedError, UnavailableError
from npuscope.rpc.server import Listening, serve
from npuscope.v1.query_pb2 import QueryRequest
from npuscope_report.sql.confinement import QueryLimits
from npuscope_report.sql.service import confined_query_service
from tests.support.command_line import command
from tests.support.planted import MS, plant, span
from tests.support.waiting import wait_for

ENDLESS = "SELECT sum(hash(range)) FROM range(10_000_000_000_000)"


@pytest.fixture(scope="module")
def run(shared_store):
    return plant(shared_store, {rank: {"kernels": [span(0, 1 + rank, name="=Add")]} for rank in range(3)}).name


@pytest.fixture
def served(shared_store):
    @contextmanager
    def start(**limits):
        service = confined_query_service(shared_store.settings, replace(QueryLimits(), **limits))
        with serve([service], Listening()) as listening, Client.connect(str(listening.address)) as client:
            client.address = str(listening.address)
            yield client

    return start


def test_a_server_and_the_store_itself_give_the_same_table(served, shared_store, run):
    sql = """SELECT a.rank, a.duration_ns FROM kernels a JOIN kernels b USING (rank) JOIN ranks USING (rank)
        JOIN kernel_sums USING (rank) WHERE a.rank > 0 ORDER BY ALL"""
    with served() as client, Client.open(shared_store.settings.data_dir) as local:
        table = client.query(sql, run)
        assert table == local.query(sql, run)
    assert table.to_pydict() == {"rank": [1, 2], "duration_ns": [2 * MS, 3 * MS]}


def test_the_command_asks_a_server(served, run, tmp_path):
    with served() as client:
        printed = command(
            tmp_path,
            "sql",
            "SELECT name, sum(rank) AS n FROM kernels GROUP BY 1",
            "--run",
            run,
            "--server",
            client.address,
        )
    assert printed.stdout == "name,n\n'=Add,3\n"


def test_a_large_result_fits_a_default_clients_messages_and_an_empty_one_has_columns(shared_store, run):
    with Client.open(shared_store.settings.data_dir) as client:
        request = QueryRequest(run=run, sql="SELECT range, repeat('x', 1000) FROM range(20_000)")
        assert max(response.ByteSize() for response in client.sql.Query(request)) < 4 << 20
        assert client.query(request.sql, run)["range"].to_pylist() == list(range(20_000))
        assert client.query("SELECT name FROM kernels WHERE false", run).to_pydict() == {"name": []}


@pytest.mark.parametrize(
    "sql",
    [
        "FROM '{own}'",
        "COPY kernels TO '{own}'",
        "WITH copied AS (COPY (SELECT 1) TO '{own}') FROM copied",
        "SET enable_external_access = true; FROM '{own}'",
    ],
)
def test_a_server_opens_no_file(served, run, tmp_path, sql):
    own = tmp_path / "own.csv"
    own.write_text("a\n1\n")
    with served() as client, pytest.raises(InvalidInputError, match="opens no file"):
        client.query(sql.format(own=own), run)
    assert (list(tmp_path.iterdir()), own.read_text()) == ([own], "a\n1\n")


def test_a_pin_is_checked(served, run):
    with served() as client, pytest.raises(RunChangedError):
        client.query("SELECT 1", f"{run}@older")


@pytest.mark.parametrize(
    ("limits", "sql", "says"),
    [
        ({"time_s": 2}, ENDLESS, "limit of 2 s"),
        ({"row_count": 60_000}, "FROM range(60_001)", "over 60,000 rows"),
        # DuckDB does not count this against its own limit.
        ({"memory_bytes": 1 << 30}, "SELECT length(repeat(name, 500_000_000)) FROM kernels", "out of memory"),
    ],
)
def test_a_query_past_a_limit_is_refused(served, run, limits, sql, says):
    with served(**limits) as client, pytest.raises(LimitError, match=says):
        client.query(sql, run)


def test_a_query_that_its_client_leaves_makes_room_for_the_next(served, run):
    def is_answered():
        try:
            return client.query("SELECT 7 AS n", run).to_pylist() == [{"n": 7}]
        except UnavailableError:
            return False

    with served(queries_at_once=1) as client:
        with closing(client.query_in_pieces(QueryRequest(run=run, sql="FROM range(9_000_000)"))) as pieces:
            next(pieces)
            assert not is_answered()
        wait_for(is_answered)
