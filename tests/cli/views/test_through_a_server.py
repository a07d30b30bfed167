import signal
import sys
from contextlib import closing

import pytest

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.command_line import command
from tests.support.servers import LOOPBACK, Process, accepts, free_port

VIEWS = ["communication --by op --critical", "links --by op --chip 910B", "slow-ranks", "critical-path", "strategy"]


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    captures, folder = tmp_path_factory.mktemp("captures"), tmp_path_factory.mktemp("store")
    faults = (Fault(FaultKind.SLOW_COMPUTE, (1,), cost=0.3),)
    write_text(simulate(Job(dp=2, tp=2, pp=1, steps=2, micro_batches=2, layers=1, faults=faults)), captures)
    command(folder, "analyze", captures, "--json")
    return folder


@pytest.fixture(scope="module")
def remote(data_dir, tmp_path_factory):
    """Runs a command against a server on that store, with an empty store of its own."""
    port, empty = free_port(), tmp_path_factory.mktemp("empty")
    serve = ["serve", "all", "--listen", f"{LOOPBACK}:{port}", "--data-dir", data_dir]
    log = tmp_path_factory.mktemp("server") / "log"
    with closing(Process([sys.executable, "-m", "npuscope_cli", *serve], log, stop_signal=signal.SIGTERM)) as server:
        server.wait_until(lambda: accepts(port))
        yield lambda *arguments, **options: command(empty, *arguments, "--server", f"{LOOPBACK}:{port}", **options)


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_is_the_same_through_a_server(data_dir, remote, view):
    arguments = ["show", *view.split(), "--json"]
    assert remote(*arguments).json == command(data_dir, *arguments).json


def test_an_export_is_the_same_through_a_server(data_dir, remote, tmp_path):
    command(data_dir, "export", tmp_path / "local")
    remote("export", tmp_path / "remote")
    local, served = (
        {path.name: path.read_bytes() for path in (tmp_path / side).glob("*/**/*.*")} for side in ("local", "remote")
    )
    assert len(local) == 9
    assert served == local


def test_a_servers_refusal_names_its_cause(remote):
    assert "no capture of rank 9" in remote("show", "idle", "--rank", 9, status=1).stderr
