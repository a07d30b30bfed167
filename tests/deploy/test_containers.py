"""Starts what each overlay would start, and goes from a job's captures to its diagnosis and its alert."""

import json
import re
import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from npuscope.client import Client
from npuscope.rpc.channel import Credentials
from tests.support.kubernetes import MANIFESTS, fetch, new_site, of_kind, render
from tests.support.pods import NODE_NAME, Cluster
from tests.support.servers import DATABASE_PASSWORD, LOOPBACK, SECRETS, Process, accepts, free_port, program
from tests.support.waiting import wait_for

# The only settings that the manifests do not give.
SHORTER_WAITS = {"NPUSCOPE_QUIET_PERIOD": "0.1", "NPUSCOPE_INTERVAL": "0.2", "NPUSCOPE_JOB_METRICS_EVERY": "0.5"}


@pytest.fixture
def stack():
    with ExitStack() as opened:
        yield opened


def start_pods(cluster, stack):
    if job := cluster.pods.pop("migrate", None):
        assert job.start().popen.wait() == 0, job.process.log.read_text()
    for pod in cluster.pods.values():
        stack.enter_context(closing(pod.start(**SHORTER_WAITS)))
    for pod in cluster.pods.values():
        assert pod.probes
        for probe in pod.probes:
            pod.process.wait_until(lambda pod=pod, probe=probe: pod.passes(probe))


def stop_pods(cluster):
    for pod in cluster.pods.values():
        pod.process.popen.terminate()
    for pod in cluster.pods.values():
        assert pod.process.popen.wait() == 0, pod.process.log.read_text()
        assert not any(pod.passes(probe) for probe in pod.probes)
        assert list(pod.image_home.iterdir()) == []
        log = pod.process.log.read_text()
        assert all("traceback" not in json.loads(line) for line in log.splitlines()), log
        assert not any(secret in log for secret in SECRETS)


def act_as_the_example_job(cluster, captures):
    pod = yaml.safe_load((MANIFESTS / "examples" / "training-job.yaml").read_text())["spec"]["template"]["spec"]
    on_host = {volume["name"]: volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}
    (container,) = pod["containers"]
    assert on_host.items() <= {(mount["name"], mount["mountPath"]) for mount in container["volumeMounts"]}
    assert container["env"] == [{"name": "PROF_CONFIG_PATH", "value": on_host["config"]}]
    cluster.on_host(on_host["config"]).mkdir()
    (cluster.on_host(on_host["config"]) / "profiler_config.json").write_text("{}")
    Path(shutil.copytree(captures, cluster.folder / "written")).rename(cluster.on_host(on_host["captures"]))


def diagnose(cluster, site, npuscope):
    address = cluster.resolve("parser.npuscope.svc", 50051)
    credentials = Credentials((site / "reader.token").read_text(), site / "ca.crt")
    with Client.connect(address, credentials=credentials) as client:
        wait_for(lambda: [run.rank_count for run in client.runs()] == [8], "the run")
        jobs = wait_for(
            lambda: [(node.status.name, job.name) for node in client.collectors() for job in node.status.jobs]
        )
    assert jobs == [(NODE_NAME, "llama")]
    captures = cluster.on_host("/var/lib/npuscope/captures")
    wait_for(lambda: not list(captures.rglob("*_ascend_pt")), "the node's disk to be freed")
    settings = {"NPUSCOPE_SERVER": address}
    settings |= {"NPUSCOPE_TLS_CA": str(site / "ca.crt"), "NPUSCOPE_TOKEN_FILE": str(site / "reader.token")}
    return [(cause["kind"], cause["ranks"]) for cause in npuscope.json("report", **settings)["causes"]]


def fill_in(template, settings):
    lines = template.read_text().splitlines()
    template.write_text("".join(f"{name}={settings[name]}\n" for name, _, _ in (line.partition("=") for line in lines)))


def test_the_cluster_overlay_diagnoses_a_job(postgres, s3, valkey, slow_job, npuscope, tmp_path, stack):
    site = new_site(tmp_path / "site", "cluster")
    settings = postgres.new_database() | s3.new_folder() | valkey.settings
    name = settings["NPUSCOPE_DATABASE_URL"].rpartition("/")[2]
    postgres.execute(f"CREATE ROLE {name} LOGIN PASSWORD '{DATABASE_PASSWORD}' IN ROLE pg_read_all_data")
    fill_in(site / "writer.env", settings)
    fill_in(site / "broker.env", settings)
    fill_in(site / "reader.env", settings | {"NPUSCOPE_DATABASE_URL": postgres.url(name, user=name)})
    cluster = Cluster(render(site), tmp_path)
    assert set(cluster.pods) == {"collector", "parser", "worker", "tuner", "advisor", "migrate"}
    start_pods(cluster, stack)
    act_as_the_example_job(cluster, slow_job)
    assert diagnose(cluster, site, npuscope) == [("CAUSE_KIND_SLOW_COMPUTE", [5])]
    stop_pods(cluster)


def test_the_small_overlay_diagnoses_a_job_and_prometheus_raises_its_alert(slow_job, npuscope, tmp_path, stack):
    site = new_site(tmp_path / "site", "small")
    cluster = Cluster(render(site), tmp_path)
    assert set(cluster.pods) == {"collector", "npuscope"}
    query = start_prometheus(cluster, stack)
    start_pods(cluster, stack)
    act_as_the_example_job(cluster, slow_job)
    assert diagnose(cluster, site, npuscope) == [("CAUSE_KIND_SLOW_COMPUTE", [5])]

    groups = of_kind(cluster.objects, "PrometheusRule")["npuscope"]["spec"]["groups"]
    alerts = {rule["alert"]: rule["expr"] for group in groups for rule in group["rules"]}
    # The simulated job ran more than a day ago.
    (held_up,) = wait_for(lambda: query(alerts["NpuJobIsHeldUp"].replace("< 86400", "> 86400")), "the alert")
    assert held_up["metric"] == {"training_job": "llama", "kind": "slow_compute"}
    assert float(held_up["value"][1]) == pytest.approx(0.2 / 1.2, rel=0.15)
    assert [name for name, expression in alerts.items() if query(expression)] == []

    dashboard = json.loads(cluster.contents("ConfigMap", "dashboard", "npuscope")["npuscope.json"])
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    assert [expression for expression in expressions if query(expression) is None] == []
    named = set(re.findall(r"npuscope_\w+", " ".join([*expressions, *alerts.values()])))
    assert [name for name in named if not query(name)] == []
    stop_pods(cluster)


def start_prometheus(cluster, stack):
    """Scrapes as the ServiceMonitor says, and refuses to start on a wrong rule. Returns a function that queries it."""
    (endpoint,) = of_kind(cluster.objects, "ServiceMonitor")["npuscope"]["spec"]["endpoints"]
    authority, token = endpoint["tlsConfig"]["ca"]["secret"], endpoint["authorization"]["credentials"]
    (cluster.folder / "ca.crt").write_text(cluster.contents("Secret", authority["name"], "npuscope")[authority["key"]])
    target = f"{LOOPBACK}:{cluster.pods['npuscope'].port(endpoint['port'])}"
    scraping = {
        "job_name": "parser",
        "scheme": endpoint["scheme"],
        "scrape_interval": "500ms",
        "tls_config": {"ca_file": "ca.crt", "server_name": endpoint["tlsConfig"]["serverName"]},
        "authorization": {"credentials": cluster.contents("Secret", token["name"], "npuscope")[token["key"]]},
        "static_configs": [{"targets": [target], "labels": {"namespace": "npuscope"}}],
    }
    rules = of_kind(cluster.objects, "PrometheusRule")["npuscope"]["spec"]
    (cluster.folder / "rules.yml").write_text(yaml.safe_dump(rules))
    (cluster.folder / "prometheus.yml").write_text(
        yaml.safe_dump({"rule_files": ["rules.yml"], "scrape_configs": [scraping]})
    )
    port = free_port()
    command = [program("prometheus"), f"--web.listen-address={LOOPBACK}:{port}"]
    process = stack.enter_context(closing(Process(command, cluster.folder / "prometheus.log")))
    process.wait_until(lambda: accepts(port) and fetch(f"http://{LOOPBACK}:{port}/-/ready").status == 200)

    def query(expression):
        """The samples, or None for an expression that is wrong."""
        answer = json.load(fetch(f"http://{LOOPBACK}:{port}/api/v1/query?{urlencode({'query': expression})}"))
        return answer["data"]["result"] if answer["status"] == "success" else None

    return query
