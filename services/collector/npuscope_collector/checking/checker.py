"""Leases a node's share of a check, runs it in worker processes, and returns the outputs."""

import logging
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from npuscope.check.cases import validate_plan
from npuscope.check.names import DeviceName, parse_devices
from npuscope.client import Client
from npuscope.errors import InvalidInputError, NpuscopeError, UnavailableError
from npuscope.rpc.background import repeating
from npuscope.scratch import scratch_folder
from npuscope.v1 import check_pb2 as api
from npuscope.workers.embedded import EmbeddedRunner
from npuscope.workers.messages import pack, unpack
from npuscope.workers.roles import DEVICE_RUN, Roles
from npuscope.workers.tasks import TaskError, TaskTimeoutError
from npuscope_collector.checking.device_worker import copy_probe
from npuscope_collector.checking.tasks import CREATE, LOAD_PYTORCH, OPEN_DEVICE, RUN_CASE

logger = logging.getLogger(__name__)

# Importing PyTorch and starting a driver can take minutes on a cold node.
_OPEN_TIMEOUT_S = 300
_CALL_DEADLINE_S = 30
_RETRY_S = 1
_STOP_POLL_S = 0.25
_RENEWALS_PER_LEASE = 10


@dataclass(frozen=True)
class CheckerSettings:
    node: str
    # The only devices that it will touch.
    devices: Sequence[DeviceName]
    # The node's ip:port, which names its queues.
    address: str | None
    data_dir: Path
    roles: Roles
    # The interpreter that has the job's PyTorch.
    python: str


@contextmanager
def running_checker(client: Client, settings: CheckerSettings, asked: threading.Event) -> Iterator[None]:
    """Looks for work whenever `asked` is set. Its processes end with each check, which frees the devices."""
    stopping = threading.Event()

    def work() -> None:
        if not asked.is_set():
            return
        asked.clear()
        lease = client.check_agent.LeaseCheck(api.LeaseCheckRequest(node=settings.node), timeout=_CALL_DEADLINE_S)
        if lease.id:
            _Share(client, settings, lease).run(stopping)

    with repeating(work, _STOP_POLL_S):
        try:
            yield
        finally:
            stopping.set()


class _Share:
    def __init__(self, client: Client, settings: CheckerSettings, lease: api.LeaseCheckResponse) -> None:
        self._client = client
        self._settings = settings
        self._lease = lease
        self._runner = EmbeddedRunner(settings.roles, node=settings.address)
        self._ended = threading.Event()

    def run(self, stopping: threading.Event) -> None:
        logger.info("using devices", extra={"check": self._lease.id, "devices": list(self._lease.devices)})
        try:
            devices = parse_devices(self._lease.devices)
            if not set(devices).issubset(self._settings.devices):
                raise InvalidInputError("the collector does not offer every device that was asked for")
            validate_plan(self._lease.plan)
            with scratch_folder(self._settings.data_dir / "check-inputs") as folder:
                copy_probe(folder)
                self._run_devices(devices, folder, stopping)
        except (InvalidInputError, OSError) as error:
            self._give_up(f"Its node could not run the check: {error}")
        if stopping.is_set():
            self._give_up("Its collector was stopped")
        logger.info("devices released", extra={"check": self._lease.id})

    def _give_up(self, reason: str) -> None:
        """Otherwise the lease would lapse, and the devices would count as unreachable."""
        request = api.ReportCheckRequest(
            id=self._lease.id, node=self._settings.node, stop=api.DeviceStop(reason=reason)
        )
        for request.device in self._lease.devices:
            self._client.check_agent.ReportCheck(request, timeout=_CALL_DEADLINE_S)

    def _run_devices(self, devices: list[DeviceName], folder: Path, stopping: threading.Event) -> None:
        cases = enumerate(self._lease.plan.cases)
        payloads = [{"case": pack(case), "file": str(folder / f"{index}.npz")} for index, case in cases]
        with (
            ThreadPoolExecutor(len(devices)) as threads,
            closing(self._runner),
            repeating(self._renew, self._lease.lease_ns / 1e9 / _RENEWALS_PER_LEASE),
        ):
            datasets = [self._runner.submit(CREATE, payload, timeout_s=_OPEN_TIMEOUT_S) for payload in payloads]
            runs = [threads.submit(self._run_device, device, folder, payloads, datasets) for device in devices]
            while wait(runs, _STOP_POLL_S).not_done and not (stopping.is_set() or self._ended.is_set()):
                continue
            self._ended.set()
        for run in runs:
            run.result()

    def _run_device(
        self, device: DeviceName, folder: Path, payloads: list[dict[str, str]], datasets: list[Future[Any]]
    ) -> None:
        plan, doing = self._lease.plan, "opening it"
        own = {"python": self._settings.python, "probe_folder": str(folder.absolute()), **device._asdict()}
        submit = partial(self._runner.submit, device=device.number)
        try:
            _await_preparation(datasets, "its inputs could not be made")
            _await_preparation([submit(LOAD_PYTORCH, own, timeout_s=_OPEN_TIMEOUT_S)], "PyTorch did not load")
            self._admit(device, unpack(api.DeviceFacts, submit(OPEN_DEVICE, own, timeout_s=_OPEN_TIMEOUT_S).result()))
            for index, payload in enumerate(payloads):
                doing = f"running {plan.cases[index].name}"
                outcome = submit(RUN_CASE, payload | own, timeout_s=plan.case_timeout_ns / 1e9)
                report = unpack(api.ReportCheckRequest, outcome.result())
                report.result.case_index = index
                self._send(device, report)
        except NpuscopeError as error:
            self._send(device, api.ReportCheckRequest(stop=_stop_for(error, doing)))

    def _admit(self, device: DeviceName, facts: api.DeviceFacts) -> None:
        """Reports an opened device, and refuses one that is busy."""
        facts.queue = self._settings.roles[DEVICE_RUN.name].queue_name(self._settings.address, device.number)
        self._send(device, api.ReportCheckRequest(facts=facts))
        if facts.busy_reason and not self._lease.plan.allow_busy:
            raise UnavailableError(f"{facts.busy_reason}. Stop the job, or give --allow-busy")

    def _send(self, device: DeviceName, report: api.ReportCheckRequest) -> None:
        """Outlasts a parser that is away, but not the lease. Once the share has ended, it sends nothing."""
        report.device = str(device)
        for _ in range(self._lease.lease_ns // 10**9 // _RETRY_S + 1):
            with suppress(UnavailableError):
                return self._report(report)
            self._ended.wait(_RETRY_S)
        return self._ended.set()

    def _renew(self) -> None:
        self._report(api.ReportCheckRequest())

    def _report(self, report: api.ReportCheckRequest) -> None:
        report.id, report.node = self._lease.id, self._settings.node
        if (
            not self._ended.is_set()
            and not self._client.check_agent.ReportCheck(report, timeout=_CALL_DEADLINE_S).wanted
        ):
            self._ended.set()


def _await_preparation(tasks: list[Future[Any]], failure: str) -> None:
    """These touch no device, so their failure blames none."""
    try:
        for task in tasks:
            task.result()
    except TaskError as error:
        raise UnavailableError(f"{failure}: {error}") from error


def _stop_for(error: NpuscopeError, doing: str) -> api.DeviceStop:
    detail = " ".join(str(error).split())
    if not isinstance(error, TaskError):
        return api.DeviceStop(reason=f"It was not checked: {detail}")
    failure = "No answer came" if isinstance(error, TaskTimeoutError) else "Its worker failed"
    return api.DeviceStop(reason=f"{failure} while {doing}: {detail}", unreachable=True)
