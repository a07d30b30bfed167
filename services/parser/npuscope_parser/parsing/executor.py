"""Hands captures to workers in batches, and decides what a crash means. Local and received captures both come here."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from npuscope.captures.ranks import named_rank
from npuscope.errors import NpuscopeError, UnavailableError
from npuscope.problems.phrases import reason_of
from npuscope.translation import Phrase
from npuscope.workers.runner import Runner
from npuscope.workers.tasks import Payload, TaskTimeoutError
from npuscope_parser.parsed import PARSER_VERSION, ParsedCapture, given_up
from npuscope_parser.parsing.tasks import PARSE_CAPTURES

logger = logging.getLogger(__name__)

MOST_IN_BATCH = 12
_MOST_BATCH_BYTES = 40 * 2**20
# A worker can die through no fault of its capture, so one crash proves little.
_MOST_CRASHES = 4
_LONGEST_PARSE_S = 3600


@dataclass(frozen=True)
class ParseJob:
    digest: str
    label: str
    # The files to read. A later job may list more of them, and its parse then replaces this one's.
    paths: Sequence[str]
    size_bytes: int
    # Where the bytes are: a `path` on this machine, or the `folder`, `files` and `parts` of a received capture.
    source: Payload
    # The prefix that the parsed files get in the store.
    folder: str
    # Whether it may have ended a parser before.
    needs_isolation: bool = False

    def give_up(self, reason: Phrase | str) -> Parsed:
        return Parsed(self, given_up(self.digest, self.folder, reason, named_rank(self.label, self.paths)))


@dataclass(frozen=True)
class Parsed:
    """The capture has its result, though that may say that it is unreadable."""

    job: ParseJob
    capture: ParsedCapture
    stored_bytes: int = 0
    seconds: float = 0


@dataclass(frozen=True)
class Postponed:
    """The workers, the broker or the store cannot be used now."""

    job: ParseJob
    reason: str


@dataclass(frozen=True)
class Lost:
    """A part that was received is gone or damaged, so its sender has to send it again."""

    job: ParseJob
    reason: str


type Outcome = Parsed | Postponed | Lost


class Executor:
    """For one thread. `store` tells a task its store, and `on_end` is called from any thread when a task ends."""

    def __init__(self, runner: Runner, store: Payload, on_end: Callable[[], object] = lambda: None) -> None:
        self._runner = runner
        self._store = store
        self._on_end = on_end
        self._tasks: dict[Future[Any], list[ParseJob]] = {}
        self._crashes: Counter[str] = Counter()
        self._parses_at_once = 1
        self.crash_count = 0

    @property
    def task_count(self) -> int:
        """Those that are waiting or running."""
        return sum(not task.done() for task in self._tasks)

    def start(self, batches: Sequence[list[ParseJob]], worker_count: int) -> None:
        # The cores that no other parse needs go to reading one trace.
        self._parses_at_once = max(min(self.task_count + len(batches), worker_count), 1)
        for batch in batches:
            self._submit(batch)

    def wait(self) -> bool:
        """Returns when a task has ended, or False if there is none."""
        wait(self._tasks, return_when=FIRST_COMPLETED)
        return bool(self._tasks)

    def take_outcomes(self) -> list[Outcome]:
        """Those of the tasks that have ended. A capture that is tried again has none yet."""
        ended = [task for task in self._tasks if task.done()]
        return [outcome for task in ended for outcome in self._outcomes(task, self._tasks.pop(task))]

    def _submit(self, batch: list[ParseJob]) -> None:
        payload = {"parser_version": PARSER_VERSION, "parses_at_once": self._parses_at_once, **self._store}
        task = self._runner.submit(
            PARSE_CAPTURES, payload | {"captures": list(map(vars, batch))}, timeout_s=_LONGEST_PARSE_S
        )
        self._tasks[task] = batch
        task.add_done_callback(lambda _: self._on_end())

    def _outcomes(self, task: Future[Any], batch: list[ParseJob]) -> Sequence[Outcome]:
        try:
            results = task.result()
        except UnavailableError as error:
            outcomes: Sequence[Outcome] = [Postponed(job, str(error)) for job in batch]
        except NpuscopeError as error:
            outcomes = self._after_crash(batch, error)
        else:
            outcomes = [_outcome(job, results[job.digest]) for job in batch]
        for outcome in outcomes:
            del self._crashes[outcome.job.digest]
        return outcomes

    def _after_crash(self, batch: list[ParseJob], error: NpuscopeError) -> list[Outcome]:
        """Each capture of a batch is tried again alone, and only what it does alone counts against it."""
        self.crash_count += 1
        logger.info("parse crashed", extra={"captures": [job.label for job in batch], "error": str(error)})
        if len(batch) == 1:
            self._crashes[batch[0].digest] += 1
            if self._crashes[batch[0].digest] >= _MOST_CRASHES or isinstance(error, TaskTimeoutError):
                return [batch[0].give_up(reason_of(error))]
        for job in batch:
            self._submit([job])
        return []


def _outcome(job: ParseJob, result: Payload) -> Outcome:
    if "lost" in result:
        return Lost(job, result["lost"])
    return Parsed(job, ParsedCapture(**result["parsed"]), result["stored_bytes"], result["seconds"])


def into_batches(jobs: Sequence[ParseJob], worker_count: int, waiting_count: int = 0) -> list[list[ParseJob]]:
    """Small captures share a task. Batches shrink towards the end, so that all workers finish together.

    `waiting_count` more captures come after these.
    """
    batches: list[list[ParseJob]] = []
    room, room_bytes = 0, 0
    for done, job in enumerate(jobs):
        if room < 1 or job.size_bytes > room_bytes or job.needs_isolation:
            batches.append([])
            fair_share = (len(jobs) - done + waiting_count) // (2 * worker_count)
            room, room_bytes = 1 if job.needs_isolation else min(fair_share, MOST_IN_BATCH), _MOST_BATCH_BYTES
        batches[-1].append(job)
        room, room_bytes = room - 1, room_bytes - job.size_bytes
    return batches
