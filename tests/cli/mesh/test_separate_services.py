"""Three services in three processes, as an operator starts them."""

import json
import os
import re
import subprocess
import sys
from contextlib import ExitStack, closing
from pathlib import Path

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from npuscope.client import Client
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_collector.once import send_folder
from npuscope_simulator import simulate
from tests.support.mesh import SLOW_RANK, SMALL_JOB, Command, capture_folder
from tests.support.servers import ROOT, free_port, program
from tests.support.waiting import wait_for

SERVICES = ("parser", "tuner", "advisor")
DOCUMENTED = "127.0.0.1:50051"


@pytest.fixture(scope="module")
def servers(tmp_path_factory, small_job):
    """They hold the small job, as the run `small`."""
    home = tmp_path_factory.mktemp("mesh")
    (home / "thresholds.yaml").write_text("slow-dataloader:\n  slow_fetch_ms: 0.0001\n")
    options = ["--listen", "127.0.0.1:0", "--data-dir", home / "store", "--job-metrics-every", "200ms"]
    options += ["--thresholds", home / "thresholds.yaml"]
    with ExitStack() as stack:

        def start(name, *more):
            return stack.enter_context(closing(Command(home / f"{name}.log", "serve", name, *options, *more)))

        tuner, advisor = start("tuner"), start("advisor")
        started = [start("parser", "--tuner", tuner.address, "--advisor", advisor.address), tuner, advisor]
        with Client.connect(*(server.address for server in started)) as client:
            send_folder(client, small_job, "small", lambda *_: None)
        yield started
        assert [server.stop() for server in started] == [0, 0, 0]
        for server in started:
            assert [json.loads(line)["event"] for line in server.log.read_text().splitlines()][-1] == "stopped"


@pytest.fixture
def remote(servers, monkeypatch):
    """Settings for a command. Local and remote ones alike leave out the rule whose threshold the server changes."""
    monkeypatch.setenv("NPUSCOPE_IGNORE", "slow-dataloader")
    names = ("NPUSCOPE_SERVER", "NPUSCOPE_TUNER", "NPUSCOPE_ADVISOR")
    return {name: server.address for name, server in zip(names, servers, strict=True)}


def test_real_profiles_give_the_local_report_through_a_collector(remote, npuscope, copy_of):
    folder = copy_of("text-level2")
    (folder / "rank1_ascend_pt/ASCEND_PROFILER_OUTPUT/communication_matrix.json").write_text("{ cut")
    local = npuscope.json("analyze", folder)
    said = npuscope("collect", folder, "--once", **remote).stderr
    assert said == f"Shipped 2 captures to run {local['run']}.\n"
    assert local["problems"]
    assert npuscope.json("report", "--run", local["run"], **remote) == local


def test_analyze_with_a_server_gives_the_local_report_and_loads_no_engine(remote, npuscope, job):
    (capture_folder(job, 0) / "profiler_metadata.json").write_text("[")
    (job / "linked_ascend_pt").symlink_to(job / "nowhere")
    (job / "rank9").mkdir()
    (job / "rank9" / "kernel_details.csv").write_text("nonsense")
    through = npuscope("analyze", job, "--json", PYTHONPROFILEIMPORTTIME="1", **remote)
    report = json.loads(through.stdout)
    assert report == npuscope.json("analyze", job)
    assert {problem["path"].split("/")[0] for problem in report["problems"]} >= {"linked_ascend_pt", "rank9"}
    assert re.findall(r"\| +(grpc|duckdb|sqlalchemy|pyarrow)$", through.stderr, re.MULTILINE) == ["grpc"]


def test_the_servers_thresholds_apply_unless_a_request_has_its_own(servers):
    def fires(**thresholds):
        advice = client.advisor.Advise(AdviseRequest(run="small", select=["slow-dataloader"], thresholds=thresholds))
        return bool(advice.findings or advice.minor_findings)

    with Client.connect(*(server.address for server in servers)) as client:
        assert (fires(), fires(**{"slow-dataloader.slow_fetch_ms": 10})) == (True, False)


def test_each_service_is_healthy_and_has_metrics(servers):
    for name, server in zip(SERVICES, servers, strict=True):
        with grpc.insecure_channel(server.address) as channel:
            request = health_pb2.HealthCheckRequest(service=f"npuscope.v1.{name.title()}Service")
            assert health_pb2_grpc.HealthStub(channel).Check(request).status == health_pb2.HealthCheckResponse.SERVING
    parser, tuner = servers[0].metrics(), wait_for(lambda: _with_job(servers[1].metrics()))
    assert parser["npuscope_parse_seconds_count",] == parser["npuscope_received_captures_total",] >= 4
    timeline = simulate(SMALL_JOB)
    cost_s = (timeline.mean_step_ns - timeline.healthy_step_ns) / 1e9
    assert tuner["npuscope_job_step_seconds", "small"] == pytest.approx(timeline.mean_step_ns / 1e9, rel=0.05)
    assert tuner["npuscope_job_recoverable_seconds", "small"] == pytest.approx(cost_s, rel=0.15)
    assert tuner["npuscope_job_cause_seconds", "slow_compute", "small"] == pytest.approx(cost_s, rel=0.15)
    # The labels, in order of name: device, device_numbering, host, host_node, kind, rank and training_job.
    culprit = "", "", "node000", "node000", "slow_compute", str(SLOW_RANK), "small"
    assert tuner["npuscope_job_culprit_seconds", *culprit] == pytest.approx(cost_s, rel=0.15)


def _with_job(metrics):
    return ("npuscope_job_step_seconds", "small") in metrics and metrics


def run_examples(servers, heading, folder):
    """Runs the code blocks under a heading of docs/api.md, against these servers."""
    section = (ROOT / "docs" / "api.md").read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    section = section.replace(DOCUMENTED, servers[0].address)
    (folder / "protos").symlink_to(ROOT / "protos")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(folder), os.environ["PATH"]])
    commands = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    return "".join(
        subprocess.check_output([*commands[language], code], cwd=folder, env=os.environ | {"PATH": path}, text=True)
        for language, code in re.findall(r"```(sh|python)\n(.*?)```", section.replace("my-run", "small"), re.DOTALL)
    )


def test_the_typed_client_example_runs(servers, tmp_path):
    assert f"CAUSE_KIND_SLOW_COMPUTE [{SLOW_RANK}]" in run_examples(servers, "Python", tmp_path)


def test_a_plain_client_built_from_the_protos_fetches_a_report(servers, tmp_path):
    # An empty package here hides the installed one, so only generated code can be imported.
    (tmp_path / "npuscope").mkdir()
    (tmp_path / "npuscope" / "__init__.py").touch()
    printed = run_examples(servers, "Any language", tmp_path)
    assert printed.splitlines()[:3] == ["ranks [0, 1, 2, 3]", f"blamed [[{SLOW_RANK}]]", "steps 8"]
    assert [line.split()[0] for line in printed.splitlines()[3:]] == ["links", "findings"]


def test_the_grpcurl_examples_run(servers, tmp_path):
    (tmp_path / "grpcurl").symlink_to(program("grpcurl"))
    printed = run_examples(servers, "grpcurl", tmp_path)
    assert all(text in printed for text in ("npuscope.v1.UploadService", "CAUSE_KIND_SLOW_COMPUTE", "SERVING"))


def test_what_cannot_be_done_gets_one_line(remote, npuscope, small_job, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, reason in [
        (("collect", tmp_path / "empty", "--once"), "no profile found"),
        (("collect", small_job, "--once", "--server", f"127.0.0.1:{free_port()}"), "cannot reach"),
        (("serve", "tuner", "--listen", "192.0.2.1:1"), "refusing to listen"),
    ]:
        (line,) = npuscope(*arguments, status=1, **remote).stderr.splitlines()
        assert reason in line
