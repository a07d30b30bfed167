"""CheckAgentService: collectors lease their share of a check, and return what their devices did."""

import time
from functools import partial
from math import isnan
from typing import Any

import sqlalchemy as sa

from npuscope.check.cases import distinct_output_values, repeats_of
from npuscope.errors import InvalidInputError
from npuscope.rpc.limits import check_text
from npuscope.rpc.service import Handler, Service
from npuscope.store.control_schema import check_devices
from npuscope.store.store import Store
from npuscope.v1 import check_pb2 as api
from npuscope_control.checks import records
from npuscope_control.checks.outputs import check_prefix, output_key, put_bytes

_FLOAT32_BYTES = 4
_SHA256_BYTES = 32
_LONGEST_REASON = 600
_RESTARTED = api.DeviceStop(
    reason="Its collector started again during the check, as when the node or the collector crashes", unreachable=True
)


def check_agent_service(store: Store) -> Service:
    handlers: dict[str, Handler] = {"LeaseCheck": partial(_lease, store), "ReportCheck": partial(_report, store)}
    return Service(api.DESCRIPTOR.services_by_name["CheckAgentService"], handlers)


def _lease(store: Store, request: api.LeaseCheckRequest) -> api.LeaseCheckResponse:
    """A device that was opened before is not handed out again, since it may be what brought its node down."""
    check_text("the node's name", request.node)
    with store.database.writing() as connection:
        rows = records.open_devices(connection, check_devices.c.node == request.node)
        begun = [row for row in rows if api.DeviceResult.FromString(row.result).HasField("facts")]
        records.stop_devices(connection, begun, _RESTARTED)
        if not (waiting := [row for row in rows if row not in begun]):
            return api.LeaseCheckResponse()
        check = records.find_check(connection, waiting[0].check_id)
    plan, devices = api.CheckPlan.FromString(check.plan), [row.device for row in waiting]
    return api.LeaseCheckResponse(id=check.id, plan=plan, devices=devices, lease_ns=records.NODE_LEASE_NS)


def _report(store: Store, request: api.ReportCheckRequest) -> api.ReportCheckResponse:
    facts, result = request.facts, request.result
    names = (request.id, request.node, request.device, facts.model, facts.software, facts.queue)
    for text in (*names, facts.busy_reason, result.skip_reason, result.busy_reason):
        check_text("a text in the report", text)
    if not request.id:
        raise InvalidInputError("a report needs the check's identifier")
    with store.database.reading() as connection:
        plan = api.CheckPlan.FromString(records.find_check(connection, request.id).plan)
        row = _open_device(connection, request)
    if row and request.HasField("result"):
        _validate_result(plan, request)
        if not result.skip_reason:
            key = output_key(request.id, row.place, result.case_index)
            put_bytes(store.settings, store.files, key, request.output.SerializeToString())
    with store.database.writing() as connection:
        if still_open := _open_device(connection, request):
            device = _updated(api.DeviceResult.FromString(still_open.result), request)
            records.save_device(connection, request.id, device, has_more=len(device.cases) < len(plan.cases))
        renewal = check_devices.update().where(records.IS_OPEN, *_of_node(request))
        wanted = connection.execute(renewal.values(leased_until_ns=time.time_ns() + records.NODE_LEASE_NS)).rowcount > 0
        is_judged = records.find_check(connection, request.id).judged
    if row and is_judged:
        # The clean-up may have run before this output was stored.
        store.files.delete_tree(check_prefix(request.id))
    return api.ReportCheckResponse(wanted=wanted)


def _of_node(request: api.ReportCheckRequest) -> tuple[sa.ColumnElement[bool], ...]:
    return check_devices.c.check_id == request.id, check_devices.c.node == request.node


def _open_device(connection: sa.Connection, request: api.ReportCheckRequest) -> sa.Row[Any] | None:
    rows = records.open_devices(connection, *_of_node(request), check_devices.c.device == request.device)
    return rows[0] if rows else None


def _validate_result(plan: api.CheckPlan, request: api.ReportCheckRequest) -> None:
    result, output = request.result, request.output
    if not 0 <= result.case_index < len(plan.cases):
        raise InvalidInputError(f"the check has no case {result.case_index}")
    case = plan.cases[result.case_index]
    repeats = 0 if result.skip_reason else repeats_of(case)
    if len(result.durations_ns) != repeats or min(result.durations_ns, default=1) < 1 or isnan(result.drift_ratio):
        raise InvalidInputError(f"the result of {case.name} needs {repeats} times above 0")
    size_bytes = distinct_output_values(case) * _FLOAT32_BYTES
    sizes = (len(output.lowest), len(output.highest) or size_bytes, len(output.inputs_sha256))
    if repeats and sizes != (size_bytes, size_bytes, _SHA256_BYTES):
        raise InvalidInputError(f"the output of {case.name} is {size_bytes:,} bytes, with the hash of its inputs")


def _updated(device: api.DeviceResult, request: api.ReportCheckRequest) -> api.DeviceResult:
    """A report that is sent twice changes nothing."""
    request.DiscardUnknownFields()
    if request.HasField("facts"):
        device.facts.CopyFrom(request.facts)
    if request.HasField("result") and request.result.case_index > len(device.cases):
        raise InvalidInputError("cases are reported in order")
    if request.HasField("result") and request.result.case_index == len(device.cases):
        device.cases.append(request.result)
    if request.HasField("stop"):
        device.stop.reason, device.stop.unreachable = request.stop.reason[:_LONGEST_REASON], request.stop.unreachable
    return device
