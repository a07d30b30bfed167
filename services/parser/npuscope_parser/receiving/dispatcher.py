"""Hands queued captures to workers, and records what they return."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import sqlalchemy as sa

from npuscope.captures.ranks import named_rank
from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.store.store import Store
from npuscope.workers.roles import PARSE
from npuscope.workers.runner import Runner
from npuscope.workers.tasks import TaskTimeoutError
from npuscope_parser.parse import PARSER_VERSION, ParsedCapture, unreadable
from npuscope_parser.receiving import metrics, queue
from npuscope_parser.receiving.arrivals import needs_placing, place_arrivals
from npuscope_parser.receiving.tasks import PARSE_RECEIVED
from npuscope_parser.storing.garbage import received_prefix

logger = logging.getLogger(__name__)

# A worker can die through no fault of its capture, so one crash proves little.
_MOST_CRASHES = 4
# A parse that takes its whole parser down leaves only lapsed leases.
_MOST_LEASES = 25
_LONGEST_PARSE_S = 3600
_RETRY_AFTER_S = 5
# Small captures parse faster together.
_MOST_IN_BATCH = 8
_LARGEST_IN_BATCH_BYTES = 5 * 2**20
# A worker's next task is ready before it finishes the last.
_TASKS_PER_WORKER = 2
_BUSY_INTERVAL_S = 0.2
# While captures keep coming, regrouping takes at most a tenth of the time.
_REST_PER_PLACING_SECOND = 9
_BUSY_PLACING_INTERVAL_S = 1


@dataclass(frozen=True)
class _Parse:
    row: sa.Row[Any]
    # Of the whole task, by digest.
    result: Future[Any]
    has_company: bool


class Dispatcher:
    """`wake` asks for another call of `advance`, from any thread."""

    def __init__(self, store: Store, runner: Runner, lease_s: float, wake: Callable[[], None]) -> None:
        self._database = store.database
        self._runner = runner
        self._lease_s = lease_s
        self._wake = wake
        self._running: dict[str, _Parse] = {}
        self._capacity = 0
        self._advanced_at = self._renewed_at = self._placed_at = self._placing_s = 0.0

    def advance(self) -> None:
        if self._has_work_in_hand() and time.monotonic() - self._advanced_at < _BUSY_INTERVAL_S:
            return
        self._advanced_at = time.monotonic()
        self._record_finished()
        self._renew_leases()
        self._start_more()
        self._place()

    def release(self) -> None:
        """Lets the next parser take up at once what this one leaves unfinished."""
        self._record_finished()
        with self._database.writing() as connection:
            queue.lease(connection, self._running, 0, begun=-1)

    def _has_work_in_hand(self) -> bool:
        return self._task_count() > self._capacity

    def _task_count(self) -> int:
        return len({parse.result for parse in self._running.values() if not parse.result.done()})

    def _record_finished(self) -> None:
        if not (finished := [parse for parse in self._running.values() if parse.result.done()]):
            return
        with self._database.writing() as connection:
            _record(connection, [(parse.row, outcome) for parse in finished if (outcome := _settle(connection, parse))])
        errors = [result.exception() for result in {parse.result for parse in finished}]
        metrics.WORKER_CRASHES.inc(sum(bool(error) and not isinstance(error, UnavailableError) for error in errors))
        for parse in finished:
            del self._running[parse.row.digest]

    def _renew_leases(self) -> None:
        if self._running and time.monotonic() - self._renewed_at > self._lease_s / 3:
            self._renewed_at = time.monotonic()
            with self._database.writing() as connection:
                queue.lease(connection, self._running, self._lease_s)

    def _start_more(self) -> None:
        with self._database.reading() as connection:
            depth = queue.queue_depth(connection)
        metrics.QUEUE_DEPTH.set(depth)
        if depth <= len(self._running):
            return
        self._capacity = self._runner.capacity(PARSE)
        if (room := self._capacity * _TASKS_PER_WORKER - self._task_count()) <= 0:
            return
        # A short queue is spread over the workers.
        batch_size = min(max((depth - len(self._running)) // (self._capacity * _TASKS_PER_WORKER), 1), _MOST_IN_BATCH)
        with self._database.writing() as connection:
            batches = _batches(queue.find_unleased(connection, room * batch_size, self._running), batch_size)[:room]
            rows = [row for batch in batches for row in batch]
            queue.lease(connection, [row.digest for row in rows], self._lease_s, begun=1)
            hopeless = [row for row in rows if row.lease_count >= _MOST_LEASES]
            if hopeless:
                reason = f"the parser stopped each of the {_MOST_LEASES} times that it was reading it"
                queue.record_outcomes(connection, [_failed(row, reason) for row in hopeless])
        for batch in batches:
            if batch[0] not in hopeless:
                self._submit(batch, alone=depth == 1)

    def _submit(self, rows: list[sa.Row[Any]], *, alone: bool) -> None:
        captures = [
            {name: getattr(row, name) for name in ("digest", "label", "files", "parts")}
            | {"prefix": received_prefix(row.digest)}
            for row in rows
        ]
        payload = {"captures": captures, "parser_version": PARSER_VERSION, "alone": alone}
        result = self._runner.submit(PARSE_RECEIVED, payload, timeout_s=_LONGEST_PARSE_S)
        self._running |= {row.digest: _Parse(row, result, has_company=len(rows) > 1) for row in rows}
        result.add_done_callback(lambda _: self._wake())

    def _place(self) -> None:
        rest_s = max(self._placing_s * _REST_PER_PLACING_SECOND, _BUSY_PLACING_INTERVAL_S if self._running else 0)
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


def _batches(rows: list[sa.Row[Any]], size: int) -> list[list[sa.Row[Any]]]:
    """A capture that was tried before goes alone, so that one which crashes its worker fails no other."""
    batches: list[list[sa.Row[Any]]] = []
    for is_fresh_and_small, like in groupby(
        rows, lambda row: not row.lease_count and row.size_bytes <= _LARGEST_IN_BATCH_BYTES
    ):
        found, count = list(like), size if is_fresh_and_small else 1
        batches += [found[start : start + count] for start in range(0, len(found), count)]
    return batches


def _record(connection: sa.Connection, outcomes: list[tuple[sa.Row[Any], queue.Outcome]]) -> None:
    try:
        with connection.begin_nested():
            queue.record_outcomes(connection, [outcome for _, outcome in outcomes])
    except (sa.exc.DataError, sa.exc.IntegrityError, OverflowError, ValueError) as error:
        # Rows that the database will never take must not hold up the other captures.
        if len(outcomes) > 1:
            for each in outcomes:
                _record(connection, [each])
        else:
            reason = f"the database refused its rows ({type(error).__name__})"
            queue.record_outcomes(connection, [_failed(outcomes[0][0], reason)])


def _settle(connection: sa.Connection, parse: _Parse) -> queue.Outcome | None:
    """None if the capture stays queued."""
    row = parse.row
    fields = {"capture": row.label, "digest": row.digest}
    try:
        result = parse.result.result()[row.digest]
    except UnavailableError as error:
        logger.warning("parse postponed", extra=fields | {"error": str(error)})
        # A try in company counts, so that the next is alone.
        queue.lease(connection, [row.digest], _RETRY_AFTER_S, begun=0 if parse.has_company else -1)
        return None
    except NpuscopeError as error:
        logger.warning("parse crashed", extra=fields | {"error": str(error)})
        if parse.has_company:
            queue.lease(connection, [row.digest], 0)
            return None
        if queue.count_crash(connection, row.digest) < _MOST_CRASHES and not isinstance(error, TaskTimeoutError):
            return None
        return _failed(row, str(error))
    parsed = ParsedCapture(**result["parsed"])
    metrics.PARSE_SECONDS.observe(result["seconds"])
    if failure := queue.failure_of(parsed):
        _report_failure(row, failure)
    else:
        logger.info("parsed", extra=fields | {"seconds": round(result["seconds"], 3)})
    return queue.Outcome(parsed, result["stored_bytes"])


def _failed(row: sa.Row[Any], reason: str) -> queue.Outcome:
    _report_failure(row, reason)
    rank = named_rank(row.label, [file["path"] for file in row.files])
    return queue.Outcome(unreadable(row.digest, f"could not be parsed: {reason}", rank))


def _report_failure(row: sa.Row[Any], reason: str) -> None:
    metrics.PARSE_FAILURES.inc()
    logger.error("parse failed", extra={"capture": row.label, "digest": row.digest, "error": reason})
