import copy
import subprocess

import pytest
import yaml

from tests.support.kubernetes import MANIFESTS, new_site, of_kind, render, run_api_server, workloads
from tests.support.waiting import wait_for

OVERLAYS = ("small", "cluster")


@pytest.fixture(scope="module")
def sites(tmp_path_factory):
    return {overlay: new_site(tmp_path_factory.mktemp(overlay) / "my site", overlay) for overlay in OVERLAYS}


@pytest.fixture(scope="module")
def rendered(sites):
    return {overlay: render(site) for overlay, site in sites.items()}


def operator_definition(kind):
    """Stands in for the Prometheus Operator's own, and accepts any fields."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def pod_of(workload):
    return {"apiVersion": "v1", "kind": "Pod", "metadata": workload["metadata"], "spec": template(workload)["spec"]}


def template(workload):
    return workload["spec"]["template"]


def test_a_real_api_server_accepts_the_manifests_and_their_pods(sites, rendered, tmp_path):
    example = yaml.safe_load((MANIFESTS / "examples" / "training-job.yaml").read_text())
    objects = [*rendered["small"], *rendered["cluster"], example]
    pods = [pod_of(each) for overlay in OVERLAYS for each in workloads(rendered[overlay]).values()]
    with run_api_server(tmp_path, sites["small"]) as server:
        definitions = map(operator_definition, ("ServiceMonitor", "PrometheusRule"))
        for each in (*definitions, *of_kind(objects, "Namespace").values()):
            assert server.apply(each, dry_run=False) == []
        for plural in ("servicemonitors", "prometheusrules"):
            wait_for(lambda plural=plural: plural.encode() in server.get("/apis/monitoring.coreos.com/v1").read())
        complaints = [(each["kind"], each["metadata"]["name"], server.apply(each)) for each in objects + pods]
        assert [complaint for complaint in complaints if complaint[2]] == []

        # It does notice a misspelt field, and a pod with more than the namespace allows.
        careless = copy.deepcopy(pod_of(workloads(rendered["cluster"])["parser"]))
        del careless["spec"]["securityContext"]
        assert "violates PodSecurity" in server.apply(careless)[0]
        assert "replica" in server.apply(example | {"spec": example["spec"] | {"replica": 1}})[0]


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_every_selector_and_target_finds_its_pods(rendered, overlay):
    objects = rendered[overlay]
    labels = [template(each)["metadata"]["labels"].items() for each in workloads(objects).values()]
    selectors = [each["spec"]["selector"] for each in of_kind(objects, "Service").values()]
    selectors += [each["spec"]["selector"]["matchLabels"] for each in of_kind(objects, "PodDisruptionBudget").values()]
    assert [sum(selector.items() <= own for own in labels) for selector in selectors] == [1] * len(selectors)
    for policy in of_kind(objects, "NetworkPolicy").values():
        assert any(policy["spec"]["podSelector"].get("matchLabels", {}).items() <= own for own in labels)
    scaled = {each["spec"]["scaleTargetRef"]["name"] for each in of_kind(objects, "HorizontalPodAutoscaler").values()}
    assert scaled == (set(of_kind(objects, "Deployment")) if overlay == "cluster" else set())


def test_the_collector_gets_no_npu_no_store_and_only_its_own_host_folders(rendered):
    pod = template(workloads(rendered["cluster"])["collector"])["spec"]
    (container,) = pod["containers"]
    on_host = {volume["hostPath"]["path"] for volume in pod["volumes"] if "hostPath" in volume}
    assert on_host == {f"/var/lib/npuscope/{name}" for name in ("captures", "config", "collector")}
    assert {mount["name"] for mount in container["volumeMounts"] if mount.get("readOnly")} == {"client"}
    assert {*container["resources"]["requests"], *container["resources"]["limits"]} == {"cpu", "memory"}
    secrets = of_kind(rendered["cluster"], "Secret").values()
    (own,) = (each for each in secrets if each["metadata"]["namespace"] == "npuscope-nodes")
    assert set(own["data"]) == {"ca.crt", "token"}


def test_a_site_is_private_and_never_overwritten(sites):
    site = sites["small"]
    tokens = (site / "tokens").read_text()
    again = subprocess.run([MANIFESTS / "new-site", site, "small", "image"], capture_output=True, check=False)
    assert (again.returncode, (site / "tokens").read_text()) == (1, tokens)
    assert not any(path.stat().st_mode & 0o077 for path in (site, *site.iterdir()))
