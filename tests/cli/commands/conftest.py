from dataclasses import replace
from functools import partial

import pytest

from npuscope.rpc.server import Listening
from npuscope.store.settings import StoreSettings
from npuscope_cli.serving.servers import EVERY_SERVICE, running_services
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.command_line import command

_JOB = Job(dp=2, tp=1, pp=1, steps=2, micro_batches=1, layers=1)
_JOBS = {
    "healthy": _JOB,
    # These two overlap the first in time.
    "slow": replace(_JOB, faults=(Fault(FaultKind.SLOW_COMPUTE, (1,)),)),
    "reseeded": replace(_JOB, seed=5),
    "later": replace(_JOB, first_step=500),
}


@pytest.fixture(scope="session")
def profiles(tmp_path_factory):
    """A folder of small two-rank jobs, not to be changed."""
    folder = tmp_path_factory.mktemp("profiles")
    for name, job in _JOBS.items():
        write_text(simulate(job), folder / name)
    return folder


@pytest.fixture
def cli(tmp_path):
    return partial(command, tmp_path / "store")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_services(EVERY_SERVICE, StoreSettings(tmp_path_factory.mktemp("server")), Listening()) as listening:
        yield str(listening.address)


@pytest.fixture(params=["local", "server"])
def either(request, cli):
    """The command with an empty store, here and through a real server."""
    if request.param == "local":
        return cli
    address = request.getfixturevalue("server")

    def remote(*arguments, **options):
        return cli(*arguments, "--server", address, **options)

    for run in remote("runs", "list", "--json").json["runs"]:
        remote("runs", "delete", run["name"])
    return remote
