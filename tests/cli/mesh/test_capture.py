import sys

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from npuscope.client import Client
from npuscope.v1 import nodes_pb2, nodes_pb2_grpc
from tests.support import stand_in_job
from tests.support.servers import Process
from tests.support.waiting import wait_for

QUICK = ("--interval", "100ms", "--quiet-period", "100ms")


def test_a_capture_on_demand_diagnoses_a_job_on_two_nodes(start, npuscope, tmp_path, request):
    server = start("serve", "all", "--listen", "127.0.0.1:0", "--data-dir", tmp_path / "server").address
    with Client.connect(server) as client:
        collectors = []
        for name, ranks in {"a": (0, 1), "b": (2, 3)}.items():
            home = tmp_path / name
            (home / "captures").mkdir(parents=True)
            job = [sys.executable, stand_in_job.__file__, home / "configs" / "llama", *ranks]
            request.addfinalizer(Process(job, home / "job.log").close)
            options = ("--server", server, "--node", name, "--config-dir", home / "configs", "--data-dir", home)
            collectors.append(start("collect", home / "captures", *options, *QUICK))
        wait_for(lambda: sum(len(node.status.jobs) for node in client.collectors()) == 2)
        refusal = npuscope("capture", "--job", "qwen", "--server", server, status=1)
        assert refusal.stderr == "npuscope: no online collector has a job named qwen; they have llama\n"
        report = npuscope.json("capture", "--job", "llama", "--steps", 2, "--server", server, "--timeout", "60s")
    assert report["run"].startswith("llama-")
    assert (report["coverage"]["ranks"], len(report["steps"]), report["problems"]) == ([0, 1, 2, 3], 8, [])
    assert (report["causes"][0]["kind"], report["causes"][0]["ranks"]) == ("CAUSE_KIND_SLOW_COMPUTE", [2])

    # Each capture went once: none was shipped before its export had ended.
    assert collectors[0].metrics()["npuscope_collector_shipped_captures_total",] == 2
    with grpc.insecure_channel(collectors[0].address) as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
        status = nodes_pb2_grpc.CollectorServiceStub(channel).GetStatus(nodes_pb2.GetStatusRequest()).status
    assert (health.status, status.jobs[0].ordered_run) == (health.SERVING, report["run"])
    assert collectors[1].stop() == 0
    rows = [line.split() for line in npuscope("nodes", "--server", server).stdout.splitlines()]
    assert [(*row[:2], *row[5:8]) for row in rows if "llama" in row] == [
        ("a", "online", "llama", "0", "2"),
        ("b", "stopped", "llama", "0", "2"),
    ]
