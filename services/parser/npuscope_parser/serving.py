"""The parser as a server: its services, and the work that goes on behind them."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

from npuscope.rpc.background import repeating
from npuscope.rpc.service import Service
from npuscope.store.store import Store
from npuscope.workers.roles import PARSE
from npuscope.workers.runner import Runner
from npuscope_parser.parsing.tasks import CLEAN, WARM_UP
from npuscope_parser.receiving.dispatcher import Dispatcher
from npuscope_parser.receiving.queue import queue_outdated
from npuscope_parser.receiving.service import upload_service
from npuscope_parser.receiving.settings import ParserSettings
from npuscope_parser.service import parser_service
from npuscope_parser.storing.merging import merge_settled_runs

logger = logging.getLogger(__name__)

_DISPATCH_INTERVAL_S = 0.25
_MERGE_INTERVAL_S = 1


@contextmanager
def running_parser(store: Store, settings: ParserSettings, runner: Runner) -> Iterator[list[Service]]:
    wake = threading.Event()
    with ExitStack() as stack:
        for _ in range(runner.capacity(PARSE)):
            runner.submit(WARM_UP, {})
        with store.database.writing() as connection:
            if count := queue_outdated(connection):
                logger.info("parsing again what an older version parsed", extra={"capture_count": count})
        dispatcher = Dispatcher(store, runner, settings.lease_s, wake.set)
        stack.callback(dispatcher.release)
        stack.enter_context(repeating(dispatcher.advance, _DISPATCH_INTERVAL_S, wake))
        stack.enter_context(repeating(partial(merge_settled_runs, store), _MERGE_INTERVAL_S))
        stack.enter_context(repeating(_cleaner(store, runner, settings), min(settings.clean_interval_s, 1)))
        yield [parser_service(store), upload_service(store, settings, wake.set)]


def _cleaner(store: Store, runner: Runner, settings: ParserSettings) -> Callable[[], None]:
    """Starts a clean-up when one is due, without waiting for it."""
    due_at = time.monotonic() + settings.clean_interval_s
    cleaning: Future[Any] | None = None

    def clean_if_due() -> None:
        nonlocal due_at, cleaning
        if cleaning and cleaning.done():
            finished, cleaning, due_at = cleaning, None, time.monotonic() + settings.clean_interval_s
            for name in finished.result():
                logger.info("run deleted by retention", extra={"run": name})
        elif not cleaning and time.monotonic() >= due_at:
            cleaning = runner.submit(CLEAN, {"store_id": store.id, "retention": asdict(settings.retention)})

    return clean_if_due
