"""Replicas on PostgreSQL, S3 and Valkey, some of which are killed while they work."""

import json
import signal
from contextlib import ExitStack, closing

import grpc
import pytest
import redis

from npuscope.client import Client
from npuscope_collector import parts
from npuscope_collector.once import collect_once
from npuscope_collector.settings import CollectorSettings
from tests.support.mesh import Command
from tests.support.servers import SECRETS
from tests.support.waiting import wait_for


@pytest.fixture
def start_replica(postgres, s3, valkey, tmp_path):
    """Each has a folder of its own, so they share only the servers."""
    (tmp_path / "roles.yaml").write_text("parse: {concurrency: 1}")
    settings = postgres.new_database() | s3.new_folder() | valkey.settings
    settings |= {"NPUSCOPE_ROLES_FILE": "roles.yaml", "NPUSCOPE_LISTEN": "127.0.0.1:0", "NPUSCOPE_LEASE": "2s"}

    def start(name, *arguments):
        command = Command(tmp_path / f"{name}.log", *arguments, "--data-dir", name, environment=settings)
        return stack.enter_context(closing(command))

    with ExitStack() as stack:
        yield start


def resolve_to(addresses, monkeypatch):
    """As a headless Service does, gives the client several addresses for its one server."""
    connect = grpc.insecure_channel
    monkeypatch.setattr(grpc, "insecure_channel", lambda _, options: connect(f"ipv4:{','.join(addresses)}", options))


def busy_workers(valkey):
    with redis.Redis.from_url(valkey.url, decode_responses=True) as client:
        tasks = [json.loads(text) for key in client.keys("npuscope:celery:*task-meta-*") if (text := client.get(key))]
    running = {task["result"]["hostname"] for task in tasks if task["status"] == "STARTED"}
    return {worker for worker in running if worker.startswith("parse")}


def test_killing_a_parser_a_worker_and_the_broker_changes_nothing_in_the_report(
    start_replica, s3, valkey, slow_job, npuscope, tmp_path, monkeypatch
):
    parsers = [start_replica(f"parser-{number}", "serve", "parser") for number in (0, 1)]
    tuner, advisor = (start_replica(name, "serve", name) for name in ("tuner", "advisor"))
    resolve_to([parser.address for parser in parsers], monkeypatch)
    monkeypatch.setattr(parts, "_PART_CONTENT_BYTES", 1)
    killed = []

    def kill_with_six_of_eight_sent(done, _):
        # Sending is the first half of the progress.
        if done != 3 or killed:
            return
        # Each capture is in several parts, and the two parsers took turns at them.
        for parser in parsers:
            assert parser.metrics()["npuscope_rpcs_total", "OK", "UploadService/SendPart"] >= 12
        # With S3 frozen, whatever the workers begin is still under way when the kills come.
        s3.process.popen.send_signal(signal.SIGSTOP)
        try:
            workers = [start_replica(f"worker-{number}", "worker", "parse", "clean_up") for number in (0, 1)]
            wait_for(lambda: len(busy_workers(valkey)) == 2, "both workers to be parsing")
            for process in (parsers[0], workers[0], valkey.process):
                process.close()
                killed.append(process.popen.returncode)
            valkey.restart()
        finally:
            s3.process.popen.send_signal(signal.SIGCONT)

    with Client.connect(parsers[0].address) as client:
        settings = CollectorSettings([slow_job], node="node", run="llama")
        collected = collect_once(client, slow_job, settings, kill_with_six_of_eight_sent)
    assert killed == [-signal.SIGKILL] * 3
    assert (collected.runs, collected.problems) == (["llama"] * 8, [])

    report = npuscope.json(
        "report", "--server", parsers[1].address, "--tuner", tuner.address, "--advisor", advisor.address
    )
    assert report == npuscope.json("analyze", slow_job, "--run", "llama")
    assert [(cause["kind"], cause["ranks"]) for cause in report["causes"]] == [("CAUSE_KIND_SLOW_COMPUTE", [5])]
    assert len(parsers[1].events("parsed")) == 8
    logs = "".join(log.read_text() for log in tmp_path.glob("*.log"))
    assert not any(secret in logs for secret in SECRETS)
