import time
from functools import partial

import pytest

from npuscope.client import Client
from npuscope.store.schema import uploads
from npuscope.v1.report_pb2 import GetReportPageRequest, GetReportRequest
from npuscope_report.service import report_service
from tests.support.command_line import command
from tests.support.planted import plant, span


def add_rank(store, rank):
    """As a collector does that has more to send."""
    plant(store, {rank: {"ranks": [{"world_size": 8}], "kernels": [span(0, 1, name="Add")]}}, "job")
    with store.database.writing() as connection:
        connection.execute(uploads.update().values(expects_more_until_ns=time.time_ns() + 600 * 10**9))


@pytest.fixture
def cli(store):
    add_rank(store, 0)
    return partial(command, store.settings.data_dir)


def test_the_terminal_and_the_page_give_no_all_clear(cli, tmp_path):
    text = cli("report", "--out", tmp_path / "out").stdout

    for shown in (text, (tmp_path / "out" / "report.html").read_text()):
        assert "There is no verdict until every capture has arrived." in shown
        assert "Not arrived yet: ranks 1-7." in shown
        assert "no all-clear: captures are still arriving" in shown
        assert "Without a readable capture" not in shown


def test_the_gate_does_not_pass(cli):
    assert "run job are still arriving" in cli("compare", "job", "job", "--fail-if-slower", 5, status=1).stderr


def test_a_run_that_grows_under_every_call_still_gets_a_report(cli, store):
    with Client.open(store.settings.data_dir) as client:
        ranks = iter(range(1, 7))
        reports = report_service(client).handlers
        diagnose = client.tuner.Diagnose
        client.tuner.Diagnose = lambda request: (add_rank(store, next(ranks)), diagnose(request))[1]

        report = reports["GetReport"](GetReportRequest())
        page = reports["GetReportPage"](GetReportPageRequest())

    assert (report.coverage.arriving, report.coverage.ranks, list(report.causes)) == (True, [0, 1, 2], [])
    assert "Captures are still arriving." in page.html
