"""The parser's side, over a real socket, with the test in the collector's place."""

import numpy as np
import pytest

from npuscope.check.cases import new_case
from npuscope.check.datasets import create_inputs, hash_inputs
from npuscope.errors import InvalidInputError, LimitError, NotFoundError, NpuscopeError, UnavailableError
from npuscope.store.control_schema import check_devices
from npuscope.v1 import check_pb2 as api
from npuscope.v1.nodes_pb2 import HeartbeatRequest, NodeStatus
from tests.support.checks import files_left
from tests.support.mesh import parser  # noqa: F401
from tests.support.waiting import wait_for

CASE = new_case("add", [(2, 16)], "fp32")
CASE.repeats = 3


@pytest.fixture
def mesh(parser):  # noqa: F811
    for name, devices in (("a", ["npu:0", "npu:1"]), ("b", ["npu:0"]), ("unwilling", [])):
        beat(parser, name, devices)
    return parser


def beat(mesh, name, devices, **settings):
    return mesh.client.agent.Heartbeat(HeartbeatRequest(status=NodeStatus(name=name, devices=devices), **settings))


def begin(mesh, *targets, cases=(CASE,), **settings):
    request = api.StartCheckRequest(targets=targets, plan=api.CheckPlan(cases=cases), **settings)
    return mesh.client.checks.StartCheck(request).check


def report(mesh, check, node, **fields):
    inputs = create_inputs(CASE)
    right = {
        "result": api.CaseResult(durations_ns=[10**6] * 3),
        "output": api.CaseOutput(lowest=np.add(*inputs).tobytes(), inputs_sha256=hash_inputs(inputs)),
    }
    request = api.ReportCheckRequest(id=check.id, node=node, device="npu:0", **right | fields)
    return mesh.client.check_agent.ReportCheck(request).wanted


def finished(mesh, check):
    def get():
        found = mesh.client.checks.GetCheck(api.GetCheckRequest(id=check.id)).check
        return found.state == api.Check.STATE_DONE and not files_left(mesh.store.settings.data_dir) and found

    return wait_for(get).devices


def test_a_collector_that_goes_silent_is_unreachable_and_the_rest_are_judged(mesh):
    check = begin(mesh, "a:0", "b")
    assert beat(mesh, "b", ["npu:0"]).check_waiting
    assert not beat(mesh, "unwilling", []).check_waiting
    assert not report(mesh, check, "a")
    assert not report(mesh, check, "a")
    with mesh.store.database.writing() as connection:
        connection.execute(check_devices.update().where(check_devices.c.node == "b").values(leased_until_ns=1))
    good, silent = finished(mesh, check)
    assert (good.verdict, len(good.cases)) == (api.DEVICE_VERDICT_HEALTHY, 1)
    assert silent.verdict == api.DEVICE_VERDICT_UNREACHABLE
    assert not report(mesh, check, "b")
    assert finished(mesh, check)[1] == silent
    (listed,) = mesh.client.checks.ListChecks(api.ListChecksRequest()).checks
    assert [device.verdict for device in listed.devices] == [good.verdict, silent.verdict]


def test_a_device_that_was_open_when_its_collector_died_is_not_handed_out_again(mesh):
    check = begin(mesh, "a")
    lease = api.LeaseCheckRequest(node="a")
    assert mesh.client.check_agent.LeaseCheck(lease).devices == ["npu:0", "npu:1"]
    report(mesh, check, "a", result=None, output=None, facts=api.DeviceFacts(model="910B"))
    assert mesh.client.check_agent.LeaseCheck(lease).devices == ["npu:1"]
    with pytest.raises(NpuscopeError, match=f"a is in check {check.id}"):
        begin(mesh, "a:1")
    mesh.client.checks.CancelCheck(api.CancelCheckRequest(id=check.id))
    found = [device.verdict for device in finished(mesh, check)]
    assert found == [api.DEVICE_VERDICT_UNREACHABLE, api.DEVICE_VERDICT_INCONCLUSIVE]


def test_a_failed_comparison_blames_no_device_and_leaves_no_files(mesh):
    check = begin(mesh, "a:0", "b")
    report(mesh, check, "a")
    (stored,) = files_left(mesh.store.settings.data_dir)
    stored.write_bytes(b"damaged")
    report(mesh, check, "b")
    for device in finished(mesh, check):
        assert device.verdict == api.DEVICE_VERDICT_INCONCLUSIVE
        assert "could not be compared" in device.summary


def test_targets_are_only_devices_that_a_collector_offers(mesh):
    def seats(*targets, **settings):
        return [(each.node, each.device) for each in begin(mesh, *targets, validate_only=True, **settings).devices]

    assert seats("a:1", "a:npu:1", peer_count=1) == [("a", "npu:1"), ("a", "npu:0")]
    assert not beat(mesh, "a", ["npu:0"]).check_waiting
    for target, says in (("c", "no collector's name"), ("b:7", "it offers npu:0"), ("unwilling", "--check-devices")):
        with pytest.raises(NpuscopeError, match=says):
            seats(target)
    beat(mesh, "b", ["npu:0"], stopping=True)
    assert finished(mesh, begin(mesh, "b"))[0].verdict == api.DEVICE_VERDICT_UNREACHABLE
    mesh.runner.paused = True
    with pytest.raises(UnavailableError, match="npuscope worker cpu_run compare clean_output_data"):
        seats("a")


def test_cases_and_reports_from_the_network_are_held_to_the_limits(mesh):
    with pytest.raises(LimitError, match="a tensor of add"):
        begin(mesh, "a", cases=[new_case("add", [(2**62, 16)], "fp32")])
    with pytest.raises(InvalidInputError, match="no operator"):
        begin(mesh, "a", cases=[new_case("eval", [(2, 16)], "fp32")])
    with pytest.raises(NotFoundError):
        report(mesh, api.Check(id="../captures"), "a")
    check = begin(mesh, "a")
    for fields in (
        {"output": api.CaseOutput(lowest=bytes(129))},
        {"result": api.CaseResult(case_index=1)},
        {"result": api.CaseResult(durations_ns=[0, 1, 1])},
        {"facts": api.DeviceFacts(model="x" * 2000)},
    ):
        with pytest.raises(InvalidInputError):
            report(mesh, check, "a", **fields)
    assert not files_left(mesh.store.settings.data_dir)
