"""The mesh for tests: real commands as processes, or a real parser on a socket with threads for workers."""

import json
import os
import shutil
import signal
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from npuscope.client import Client
from npuscope.rpc.server import Listening, serve
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.workers.tasks import read_outcome, run_task
from npuscope_collector.once import collect_once
from npuscope_collector.settings import CollectorSettings
from npuscope_control.serving import running_control
from npuscope_parser.receiving.settings import ParserSettings
from npuscope_parser.serving import running_parser
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.servers import Process

SLOW_RANK = 2
SMALL_JOB = Job(dp=2, tp=2, pp=1, steps=2, micro_batches=1, faults=(Fault(FaultKind.SLOW_COMPUTE, (SLOW_RANK,)),))


class Command(Process):
    """An npuscope command that stays running."""

    def __init__(self, log, *arguments, environment=None):
        super().__init__([sys.executable, "-m", "npuscope_cli", *arguments], log, environment)

    def events(self, name):
        lines = self.log.read_text().splitlines(keepends=True)
        whole = [json.loads(line) for line in lines if line.startswith("{") and line.endswith("\n")]
        return [line for line in whole if line["event"] == name]

    @property
    def address(self):
        return self.wait_until(lambda: self.events("listening"))[-1]["address"]

    def metrics(self):
        return scrape(self.wait_until(lambda: self.events("listening"))[-1]["metrics"])

    def children(self):
        tasks = Path(f"/proc/{self.popen.pid}/task").glob("*/children")
        return [int(pid) for task in tasks for pid in task.read_text().split()]

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        return self.popen.wait(60)


def scrape(address):
    """Values by (name, label values...)."""
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = [sample for family in families for sample in family.samples]
    return {(sample.name, *(sample.labels[key] for key in sorted(sample.labels))): sample.value for sample in samples}


@pytest.fixture
def start(tmp_path):
    """Starts a command that stays running, until the test ends."""
    with ExitStack() as stack:

        def start_command(*arguments, **environment):
            log = tmp_path / f"{len(list(tmp_path.glob('*.log')))}.log"
            return stack.enter_context(closing(Command(log, *arguments, environment=environment)))

        yield start_command


@pytest.fixture(scope="session")
def small_job(tmp_path_factory):
    """Four captures, not to be changed."""
    folder = tmp_path_factory.mktemp("small") / "job"
    write_text(simulate(SMALL_JOB), folder)
    return folder


@pytest.fixture
def job(small_job, tmp_path):
    return Path(shutil.copytree(small_job, tmp_path / "job"))


def capture_folder(job_folder, rank):
    return next(job_folder.rglob(f"profiler_info_{rank}.json")).parent


class ThreadRunner:
    """Spares a test the start of worker processes. While `paused`, it takes no work."""

    def __init__(self, paused=False):
        self.paused = paused
        self._pool = ThreadPoolExecutor(1)

    def submit(self, task, payload, *, timeout_s=None):
        return self._pool.submit(lambda: read_outcome(run_task(task.function, json.loads(json.dumps(payload)))))

    def capacity(self, role):
        return 0 if self.paused else 1

    def close(self):
        self._pool.shutdown()


@dataclass
class Parser:
    store: Store
    client: Client
    address: str
    runner: object

    def collect(self, folder, **settings):
        settings = CollectorSettings([folder], **{"node": "node0"} | settings)
        return collect_once(self.client, folder, settings, lambda *_: None)

    def ranks_by_run(self):
        return {run.name: run.rank_count for run in self.client.runs()}


@contextmanager
def serving_parser(data_dir, runner=None, **settings):
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setitem(os.environ, "NPUSCOPE_DATA_DIR", str(data_dir))
        store = stack.enter_context(closing(Store(StoreSettings.for_server(data_dir))))
        runner = stack.enter_context(closing(runner or ThreadRunner()))
        services = stack.enter_context(running_parser(store, ParserSettings(**settings), runner))
        services += stack.enter_context(running_control(store, runner, ParserSettings(**settings).lease_s))
        address = str(stack.enter_context(serve(services, Listening())).address)
        yield Parser(store, stack.enter_context(Client.connect(address)), address, runner)


@pytest.fixture
def parser(tmp_path):
    with serving_parser(tmp_path / "server") as running:
        yield running
