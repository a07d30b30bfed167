"""Takes each check from its devices' last report to its verdicts. The database holds what is left to do."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.rpc.background import repeating
from npuscope.store.control_schema import check_devices, checks
from npuscope.store.store import Store
from npuscope.v1 import check_pb2 as api
from npuscope.workers.messages import pack, unpack
from npuscope.workers.runner import Runner
from npuscope.workers.tasks import Payload, Task, WorkerDiedError
from npuscope_control.checks import records
from npuscope_control.checks.tasks import CLEAN, JUDGE, REFERENCE

logger = logging.getLogger(__name__)

_INTERVAL_S = 0.25
_LONGEST_STAGE_S = 900
_MOST_ATTEMPTS = 5
# A local check ends as soon as it has its verdicts, and should leave nothing behind.
_CLEANING_GRACE_S = 15
_SILENT = api.DeviceStop(
    reason="Its collector did not report for a minute, so the node or the collector may be down", unreachable=True
)


class _StoppingError(Exception):
    """The parser is stopping; the next one takes the check up."""


@contextmanager
def running_coordinator(store: Store, runner: Runner, lease_s: float) -> Iterator[None]:
    coordinator = _Coordinator(store, runner, lease_s)
    with repeating(coordinator.advance, _INTERVAL_S):
        try:
            yield
        finally:
            coordinator.stopping.set()


class _Coordinator:
    def __init__(self, store: Store, runner: Runner, lease_s: float) -> None:
        self._store = store
        self._database = store.database
        self._runner = runner
        self._lease_s = lease_s
        self.stopping = threading.Event()

    def advance(self) -> None:
        with self._database.reading() as connection:
            if not (_lapsed_devices(connection) or _next_check(connection)):
                return
        with self._database.writing() as connection:
            records.stop_devices(connection, _lapsed_devices(connection), _SILENT)
            if not (row := _next_check(connection)):
                return
            check = records.read_check(connection, row)
            _update(connection, check, attempts=row.attempts + 1, leased_until_ns=self._lease_end_ns())
        try:
            if not row.judged:
                self._store_verdicts(self._judge(check, may_retry=row.attempts + 1 < _MOST_ATTEMPTS))
            cleaning = self._submit(CLEAN, {"id": check.id})
            self._results(check, [cleaning], _CLEANING_GRACE_S)
        except _StoppingError:
            self._write(check, leased_until_ns=0, attempts=row.attempts)
        else:
            self._write(check, cleaned=True)

    def _judge(self, check: api.Check, *, may_retry: bool) -> api.Check:
        try:
            return self._compare(check)
        except NpuscopeError as error:
            if may_retry and isinstance(error, UnavailableError | WorkerDiedError):
                raise
            for device in check.devices:
                device.verdict = api.DEVICE_VERDICT_INCONCLUSIVE
                device.summary = f"The outputs could not be compared: {error}. {device.stop.reason}".strip()
            return check

    def _compare(self, check: api.Check) -> api.Check:
        ran = sorted({result.case_index for device in check.devices for result in device.cases if result.durations_ns})
        payloads = [{"id": check.id, "index": index, "case": pack(check.plan.cases[index])} for index in ran]
        references = [self._submit(REFERENCE, payload) for payload in payloads]
        hashes = list(zip(ran, self._results(check, references), strict=True))
        judging = self._submit(JUDGE, {"check": pack(check), "hashes": hashes})
        return unpack(api.Check, self._results(check, [judging])[0])

    def _submit(self, task: Task, payload: Payload) -> Future[Any]:
        return self._runner.submit(task, payload | {"store_id": self._store.id}, timeout_s=_LONGEST_STAGE_S)

    def _results(self, check: api.Check, futures: Sequence[Future[Any]], grace_s: float = 0) -> list[Any]:
        """Waits for all, even after one has failed, so that none writes a file after the clean-up."""
        renewed_at = started_at = time.monotonic()
        while wait(futures, _INTERVAL_S).not_done:
            if self.stopping.is_set() and time.monotonic() - started_at > grace_s:
                raise _StoppingError
            if time.monotonic() - started_at > _LONGEST_STAGE_S:
                raise UnavailableError(f"no worker finished its task in {_LONGEST_STAGE_S} s")
            if time.monotonic() - renewed_at > self._lease_s / 3:
                renewed_at = time.monotonic()
                self._write(check, leased_until_ns=self._lease_end_ns())
        return [future.result() for future in futures]

    def _store_verdicts(self, check: api.Check) -> None:
        with self._database.writing() as connection:
            if records.find_check(connection, check.id).judged:
                return
            for device in check.devices:
                records.save_device(connection, check.id, device)
            _update(connection, check, judged=True)
        for device in check.devices:
            verdict = api.DeviceVerdict.Name(device.verdict)
            fields = {"check": check.id, "node": device.node, "device": device.device, "verdict": verdict}
            logger.info("device judged", extra=fields)

    def _write(self, check: api.Check, **values: object) -> None:
        with self._database.writing() as connection:
            _update(connection, check, **values)

    def _lease_end_ns(self) -> int:
        return time.time_ns() + int(self._lease_s * 1e9)


def _lapsed_devices(connection: sa.Connection) -> list[sa.Row[Any]]:
    return records.open_devices(connection, check_devices.c.leased_until_ns < time.time_ns())


def _next_check(connection: sa.Connection) -> sa.Row[Any] | None:
    is_running = sa.exists().where(check_devices.c.check_id == checks.c.id, records.IS_OPEN)
    query = sa.select(checks).where(~checks.c.cleaned, checks.c.leased_until_ns < time.time_ns(), ~is_running)
    return connection.execute(query.order_by(checks.c.judged, checks.c.start_ns).limit(1)).first()


def _update(connection: sa.Connection, check: api.Check, **values: object) -> None:
    connection.execute(checks.update().where(checks.c.id == check.id).values(**values))
