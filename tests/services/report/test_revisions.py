import pytest

from npuscope.client import Client
from npuscope.errors import NotFoundError, RunChangedError
from npuscope.runs.references import pinned
from npuscope.v1.breakdown_pb2 import ListStepsRequest
from npuscope.v1.parser_pb2 import DeleteRunRequest, GetRunRequest
from npuscope_report.revisions import from_one_revision
from tests.support.planted import plant, span


@pytest.fixture
def grow(store):
    """Adds a rank to the run `job`, which starts with one."""
    ranks = iter(range(10))

    def add_rank():
        return plant(store, {next(ranks): {"kernels": [span(0, 1, name="Add")]}}, "job")

    add_rank()
    return add_rank


@pytest.fixture
def client(store):
    with Client.open(store.settings.data_dir) as opened:
        yield opened


def test_a_run_that_changes_while_it_is_read_is_read_again(client, grow):
    def read(run):
        if run.rank_count == 1:
            grow()
        return len(client.steps(pinned(run)))

    assert from_one_revision(client, "job", read) == 2


def test_a_run_that_never_settles_gets_no_report(client, grow):
    with pytest.raises(RunChangedError, match="keeps changing"):
        from_one_revision(client, "job", lambda run: grow() and client.steps(pinned(run)))


def test_a_pin_holds_until_the_run_changes(client, grow):
    (run,) = client.runs()
    pins = pinned(run), f"job@{run.revision}"
    assert [client.report(reference).run for reference in (*pins, run.uid)] == ["job"] * 3

    grow()

    assert client.report(run.uid).coverage.ranks == [0, 1]
    for pin in pins:
        for call in (
            client.report,
            lambda pin: client.tuner.ListSteps(ListStepsRequest(run=pin)),
            lambda pin: client.parser.DeleteRun(DeleteRunRequest(run=pin)),
        ):
            with pytest.raises(RunChangedError, match=f"not {run.revision}"):
                call(pin)


def test_a_name_may_hold_an_at_sign(store, client):
    revision = plant(store, {0: {"kernels": [span(0, 1, name="Add")]}}, "job@night").revision

    for reference in ("job@night", f"job@night@{revision}"):
        assert client.parser.GetRun(GetRunRequest(run=reference)).run.name == "job@night"
    for reference in ("job", "@", f"@{revision}"):
        with pytest.raises(NotFoundError, match="no run named"):
            client.report(reference)
