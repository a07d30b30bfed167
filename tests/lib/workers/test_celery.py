import json
import os
import signal
import sys
from base64 import b64decode
from contextlib import ExitStack, closing

import pytest
import redis
from kombu.exceptions import KombuError

from npuscope.errors import LimitError, UnavailableError
from npuscope.workers.broker import Broker, celery_app
from npuscope.workers.roles import CLEAN_UP, PARSE
from npuscope.workers.runner import open_runner
from npuscope.workers.tasks import TaskTimeoutError, WorkerDiedError
from tests.support.kubernetes import new_site
from tests.support.sample_tasks import ACT
from tests.support.servers import BROKER_PASSWORD, LOOPBACK, ROOT, Process, Valkey, free_port
from tests.support.waiting import has_ended, read_pid, wait_for

# The real worker, with tasks that misbehave, and less patience.
WORKER = """
import pathlib, sys
from npuscope.workers import broker
from npuscope.workers.runner import broker_url, configured_roles
from npuscope.workers.supervisor import plan_worker, supervise
from tests.support.sample_tasks import ACT
broker.SILENCE_S = 4
supervise(broker_url(), [plan_worker(configured_roles()["parse"], [ACT])], pathlib.Path(sys.argv[1]))
"""


@pytest.fixture
def runner(valkey, monkeypatch):
    monkeypatch.setenv("NPUSCOPE_BROKER_URL", valkey.url)
    with closing(open_runner()) as opened:
        yield opened


@pytest.fixture
def start_worker(valkey, tmp_path):
    def start(name, **overrides):
        (tmp_path / f"{name}.yaml").write_text(json.dumps({"parse": overrides}))
        settings = valkey.settings | {"PYTHONPATH": str(ROOT), "NPUSCOPE_ROLES_FILE": f"{name}.yaml"}
        worker = Process([sys.executable, "-c", WORKER, f"{name}.ready"], tmp_path / f"{name}.log", settings)
        stack.callback(worker.close)
        worker.wait_until((tmp_path / f"{name}.ready").exists)
        return worker

    with ExitStack() as stack:
        yield start


def test_failures_reach_only_their_own_tasks_and_a_stop_lets_the_rest_finish(runner, start_worker, tmp_path):
    cpu = max(os.sched_getaffinity(0))
    worker = start_worker("worker", concurrency=3, cpus=[cpu])
    assert (runner.capacity(PARSE), runner.capacity(CLEAN_UP)) == (3, 0)
    payload = {"until": str(tmp_path / "go"), "start_ns": 1_736_000_000_123_456_789, "__type__": "x", "__value__": 1}
    bystander = runner.submit(ACT, payload)
    died, hung = runner.submit(ACT, {"do": "die"}), runner.submit(ACT, {"do": "hang"}, timeout_s=1)
    with pytest.raises(WorkerDiedError, match="signal 9"):
        died.result()
    assert isinstance(hung.exception(), TaskTimeoutError)
    assert isinstance(runner.submit(ACT, {"do": "raise", "kind": "LimitError"}).exception(), LimitError)

    worker.popen.terminate()
    wait_for(lambda: runner.capacity(PARSE) == 0)
    (tmp_path / "go").touch()
    assert (bystander.result()["payload"], bystander.result()["cpus"]) == (payload, [cpu])
    assert worker.popen.wait() == 0


def test_a_killed_worker_fails_its_running_task_and_hands_back_a_reserved_one(runner, start_worker, tmp_path):
    worker = start_worker("first", concurrency=1, prefetch_multiplier=4)
    running = runner.submit(ACT, {"do": "hang", "pid_file": str(tmp_path / "pid")})
    prefetched = runner.submit(ACT, {"n": 1})
    pid = read_pid(tmp_path / "pid")
    worker.popen.send_signal(signal.SIGKILL)
    wait_for(lambda: has_ended(pid))
    start_worker("second", pool="solo", concurrency=1)
    assert runner.submit(ACT, {"n": 2}).result()["payload"] == {"n": 2}
    assert isinstance(prefetched.exception(), UnavailableError) or prefetched.result()["payload"] == {"n": 1}
    with pytest.raises(WorkerDiedError, match="went silent"):
        running.result()


def test_a_lost_broker_is_retryable_and_the_worker_comes_back(runner, start_worker, valkey, tmp_path):
    worker = start_worker("worker", concurrency=1)
    lost = runner.submit(ACT, {"until": str(tmp_path / "go"), "pid_file": str(tmp_path / "pid")})
    read_pid(tmp_path / "pid")
    valkey.close()
    errors = [lost.exception(), runner.submit(ACT, {}).exception()]
    assert all(isinstance(error, UnavailableError) for error in errors)
    assert runner.capacity(PARSE) == 0
    wait_for(lambda: not (tmp_path / "worker.ready").exists())
    (tmp_path / "go").touch()
    valkey.restart()
    assert [runner.submit(ACT, {"n": n}).result()["payload"] for n in range(3)] == [{"n": n} for n in range(3)]
    assert BROKER_PASSWORD not in f"{errors} {worker.log.read_text()}"


def test_messages_are_json_and_an_emptied_broker_is_noticed(runner, valkey):
    queued = runner.submit(ACT, {"digest": "abc"})
    with closing(redis.Redis.from_url(valkey.url)) as client:
        message = json.loads(wait_for(lambda: client.lindex("npuscope:celery:parse", 0)))
        client.flushall()
    assert message["content-type"] == "application/json"
    assert json.loads(b64decode(message["body"]))[0] == ['{"digest": "abc"}', None]
    assert celery_app(valkey.url).conf.accept_content == ["json"]
    with pytest.raises(UnavailableError, match="lost the task"):
        queued.result()


def test_a_hang_ends_a_solo_worker_so_that_it_is_restarted(runner, start_worker):
    worker = start_worker("worker", pool="solo", concurrency=1)
    assert isinstance(runner.submit(ACT, {"do": "hang"}, timeout_s=0.1).exception(), TaskTimeoutError)
    assert worker.popen.wait() == 1


def test_a_broker_with_tls_must_have_a_trusted_certificate(tmp_path):
    site, port = new_site(tmp_path / "site", "small"), free_port()
    options = ["--tls-port", port, "--tls-auth-clients", "no"]
    options += ["--tls-cert-file", site / "tls.crt", "--tls-key-file", site / "tls.key"]
    untrusted = f"rediss://:{BROKER_PASSWORD}@{LOOPBACK}:{port}/0"
    trusted = f"{untrusted}?ssl_ca_certs={site / 'ca.crt'}"
    with closing(Valkey(tmp_path, *options)):
        with pytest.raises(UnavailableError, match="certificate verify failed"):
            Broker(untrusted).live_workers()
        with pytest.raises(KombuError, match="certificate verify failed"):
            celery_app(untrusted).connection_for_read().ensure_connection(max_retries=0)
        assert Broker(trusted).live_workers() == []
        celery_app(trusted).connection_for_read().ensure_connection(max_retries=0).close()
