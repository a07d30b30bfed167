"""CheckService."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa

from npuscope.check.cases import validate_plan
from npuscope.check.cases_file import default_cases
from npuscope.errors import InvalidInputError, UnavailableError
from npuscope.rpc.limits import check_text
from npuscope.rpc.paging import select_page
from npuscope.rpc.service import Handler, Service
from npuscope.store.control_schema import check_devices, checks
from npuscope.store.store import Store
from npuscope.v1 import check_pb2 as api
from npuscope.v1.nodes_pb2 import Node
from npuscope.workers.runner import Runner
from npuscope_control.checks import records
from npuscope_control.checks.coordinator import running_coordinator
from npuscope_control.checks.kernel_cases import cases_of_run
from npuscope_control.checks.reports import check_agent_service
from npuscope_control.checks.targets import choose_devices
from npuscope_control.checks.tasks import TASKS as CENTRAL_TASKS

logger = logging.getLogger(__name__)

_DEFAULT_TIMEOUT_NS = 120 * 10**9

FindNodes = Callable[[sa.Connection], Sequence[Node]]


@contextmanager
def running_checks(store: Store, runner: Runner, lease_s: float, find_nodes: FindNodes) -> Iterator[list[Service]]:
    handlers: dict[str, Handler] = {
        "StartCheck": partial(_start, store, runner, find_nodes),
        "CancelCheck": partial(_cancel, store),
        "GetCheck": partial(_get, store),
        "ListChecks": partial(_list, store),
        "GetRunCases": lambda request: cases_of_run(store.open_run(request.run)),
    }
    with running_coordinator(store, runner, lease_s):
        yield [Service(api.DESCRIPTOR.services_by_name["CheckService"], handlers), check_agent_service(store)]


def _start(
    store: Store, runner: Runner, find_nodes: FindNodes, request: api.StartCheckRequest
) -> api.StartCheckResponse:
    request.DiscardUnknownFields()
    plan = request.plan
    plan.case_timeout_ns = plan.case_timeout_ns or _DEFAULT_TIMEOUT_NS
    if not plan.cases:
        plan.cases.extend(default_cases())
    validate_plan(plan)
    with store.database.reading() as connection:
        check = api.Check(plan=plan, devices=choose_devices(find_nodes(connection), request))
    if idle := [task.role.name for task in CENTRAL_TASKS if not runner.capacity(task.role)]:
        raise UnavailableError(f"a check needs workers that are not running: npuscope worker {' '.join(idle)}")
    if not request.validate_only:
        # Asking for the id makes sure that the files, where the outputs will go, are this database's.
        store_id = store.id
        with store.database.writing() as connection:
            records.insert_check(connection, check)
        logger.info("check started", extra={"check": check.id, "store": store_id, "device_count": len(check.devices)})
    return api.StartCheckResponse(check=check)


def _cancel(store: Store, request: api.CancelCheckRequest) -> api.CancelCheckResponse:
    check_text("the check's identifier", request.id)
    if not request.id:
        raise InvalidInputError("name the check to cancel")
    with store.database.writing() as connection:
        rows = records.open_devices(
            connection, check_devices.c.check_id == records.find_check(connection, request.id).id
        )
        records.stop_devices(connection, rows, api.DeviceStop(reason="The check was cancelled"))
    return api.CancelCheckResponse()


def _get(store: Store, request: api.GetCheckRequest) -> api.GetCheckResponse:
    check_text("the check's identifier", request.id)
    with store.database.reading() as connection:
        return api.GetCheckResponse(check=records.read_check(connection, records.find_check(connection, request.id)))


def _list(store: Store, request: api.ListChecksRequest) -> api.ListChecksResponse:
    with store.database.reading() as connection:
        total = connection.execute(sa.select(sa.func.count()).select_from(checks)).scalar_one()
        page, token = select_page(request, total, str(total))
        rows = connection.execute(sa.select(checks).order_by(*records.NEWEST_FIRST).slice(page.start, page.stop)).all()
        found = [_without_cases(records.read_check(connection, row)) for row in rows]
    return api.ListChecksResponse(checks=found, next_page_token=token)


def _without_cases(check: api.Check) -> api.Check:
    for holder in (check.plan, *check.devices):
        holder.ClearField("cases")
    return check
