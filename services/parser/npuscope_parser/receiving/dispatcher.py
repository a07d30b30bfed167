"""Leases queued captures for the executor, and records what becomes of them."""

import logging
import time
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from npuscope.problems.phrases import phrase
from npuscope.store.files import new_folder
from npuscope.store.store import Store
from npuscope.workers.roles import PARSE
from npuscope.workers.runner import Runner
from npuscope_parser import metrics
from npuscope_parser.parsing.executor import (
    MOST_IN_BATCH,
    Executor,
    Lost,
    Outcome,
    Parsed,
    ParseJob,
    Postponed,
    into_batches,
)
from npuscope_parser.receiving import queue
from npuscope_parser.receiving.arrivals import needs_placing, place_arrivals
from npuscope_parser.storing import garbage

logger = logging.getLogger(__name__)

# A parse that takes its whole parser down leaves only lapsed leases.
_MOST_LEASES = 25
_RETRY_AFTER_S = 5
# A worker's next task is ready before it finishes the last.
_TASKS_PER_WORKER = 2
_BUSY_INTERVAL_S = 0.2
# While captures keep coming, regrouping takes at most a tenth of the time.
_REST_PER_PLACING_SECOND = 9
_BUSY_PLACING_INTERVAL_S = 1


class Dispatcher:
    """`wake` asks for another call of `advance`, from any thread."""

    def __init__(self, store: Store, runner: Runner, lease_s: float, wake: Callable[[], None]) -> None:
        self._database = store.database
        self._writer = store.writer
        self._runner = runner
        self._executor = Executor(runner, {"store_id": store.id}, wake)
        self._lease_s = lease_s
        self._leased: set[str] = set()
        # By digest. A postponed capture keeps its folder, so that a long outage does not reserve thousands.
        self._folders: dict[str, str] = {}
        # Kept until the database has taken them.
        self._outcomes: list[Outcome] = []
        self._capacity = 0
        self._advanced_at = self._renewed_at = self._placed_at = self._placing_s = 0.0

    def advance(self) -> None:
        has_work_in_hand = self._executor.task_count > self._capacity
        if has_work_in_hand and time.monotonic() - self._advanced_at < _BUSY_INTERVAL_S:
            return
        self._advanced_at = time.monotonic()
        self._record_outcomes()
        self._renew_leases()
        self._start_more()
        self._place()

    def release(self) -> None:
        """Lets the next parser take up at once what this one leaves unfinished."""
        self._record_outcomes()
        with self._database.writing() as connection:
            queue.lease(connection, self._leased, 0, begun=-1)

    def _record_outcomes(self) -> None:
        crash_count = self._executor.crash_count
        self._outcomes += self._executor.take_outcomes()
        metrics.WORKER_CRASHES.inc(self._executor.crash_count - crash_count)
        if not self._outcomes:
            return
        with self._database.writing() as connection:
            queue.record_outcomes(connection, [each for each in self._outcomes if isinstance(each, Parsed)])
            for outcome in self._outcomes:
                if isinstance(outcome, Postponed):
                    queue.lease(connection, [outcome.job.digest], _RETRY_AFTER_S, begun=-1)
                elif isinstance(outcome, Lost):
                    queue.ask_again(connection, outcome.job)
        for outcome in self._outcomes:
            _report(outcome)
            self._leased.remove(outcome.job.digest)
            if not isinstance(outcome, Postponed):
                del self._folders[outcome.job.digest]
        self._outcomes = []

    def _renew_leases(self) -> None:
        if self._leased and time.monotonic() - self._renewed_at > self._lease_s / 3:
            self._renewed_at = time.monotonic()
            with self._database.writing() as connection:
                queue.lease(connection, self._leased, self._lease_s)

    def _start_more(self) -> None:
        with self._database.reading() as connection:
            depth = queue.queue_depth(connection)
        metrics.QUEUE_DEPTH.set(depth)
        if depth <= len(self._leased):
            return
        self._capacity = self._runner.capacity(PARSE)
        if (room := self._capacity * _TASKS_PER_WORKER - self._executor.task_count) <= 0:
            return
        with self._database.writing() as connection:
            rows = {row.digest: row for row in queue.find_unleased(connection, room * MOST_IN_BATCH, self._leased)}
            later_count = max(depth - len(self._leased) - len(rows), 0)
            batches = into_batches(list(map(self._job, rows.values())), self._capacity, later_count)[:room]
            jobs = [job for batch in batches for job in batch]
            queue.lease(connection, [job.digest for job in jobs], self._lease_s, begun=1)
            garbage.reserve(connection, [job.folder for job in jobs if job.digest not in self._folders], self._writer)
        self._leased.update(job.digest for job in jobs)
        self._folders.update({job.digest: job.folder for job in jobs})
        hopeless = [job for job in jobs if rows[job.digest].lease_count >= _MOST_LEASES]
        reason = phrase("parser_stopped", count=_MOST_LEASES)
        self._outcomes += [job.give_up(reason) for job in hopeless]
        self._executor.start([batch for batch in batches if batch[0] not in hopeless], self._capacity)

    def _job(self, row: sa.Row[Any]) -> ParseJob:
        return ParseJob(
            digest=row.digest,
            label=row.label,
            paths=[file["path"] for file in row.files],
            size_bytes=row.size_bytes,
            source={"folder": row.folder, "files": row.files, "parts": row.parts},
            folder=self._folders.get(row.digest) or new_folder("captures", row.digest),
            needs_isolation=row.lease_count > 0,
        )

    def _place(self) -> None:
        rest_s = max(self._placing_s * _REST_PER_PLACING_SECOND, _BUSY_PLACING_INTERVAL_S if self._leased else 0)
        started = time.monotonic()
        if started - self._placed_at < rest_s:
            return
        with self._database.reading() as connection:
            if not needs_placing(connection):
                return
        with self._database.writing() as connection:
            started = time.monotonic()
            place_arrivals(connection)
            self._placing_s = time.monotonic() - started
        self._placed_at = time.monotonic()


def _report(outcome: Outcome) -> None:
    fields = {"capture": outcome.job.label, "digest": outcome.job.digest}
    if isinstance(outcome, Postponed):
        logger.warning("parse postponed", extra=fields | {"error": outcome.reason})
    elif isinstance(outcome, Lost):
        logger.error("capture lost, and asked for again", extra=fields | {"error": outcome.reason})
    else:
        metrics.PARSE_SECONDS.observe(outcome.seconds)
        if failure := outcome.capture.failure:
            metrics.PARSE_FAILURES.inc()
            logger.error("parse failed", extra=fields | {"error": failure})
        else:
            logger.info("parsed", extra=fields | {"seconds": round(outcome.seconds, 3)})
