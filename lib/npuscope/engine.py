"""DuckDB, set up the same way everywhere."""

import glob
import re
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FrameType

import duckdb

# A signal in a query, or in a Python function that it calls. A query that code cancels has another message.
_STOPPED = re.compile(r"Query interrupted|[\w :]*executing the UDF: (KeyboardInterrupt|SystemExit)")


@cache
def _shared() -> duckdb.DuckDBPyConnection:
    return connect()


@contextmanager
def cursor() -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection of its own to this process's database, whose queries Ctrl-C stops."""
    with _shared().cursor() as connection, interruptible(), _cancelled_by_ctrl_c(connection):
        yield connection


@contextmanager
def _cancelled_by_ctrl_c(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    """DuckDB notices the signal, but then waits for its other threads to finish the query."""
    earlier = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(earlier):
        yield
        return

    def cancel(number: int, frame: FrameType | None) -> None:
        try:
            earlier(number, frame)
        except BaseException:
            connection.interrupt()
            raise

    signal.signal(signal.SIGINT, cancel)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGINT) is cancel:
            signal.signal(signal.SIGINT, earlier)


def connect(threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """A new in-memory database. It downloads nothing, as clusters are air-gapped."""
    config: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "python_enable_replacements": False,
        "temp_directory": "",
    }
    return duckdb.connect(config=config | ({"threads": threads} if threads else {}))


@contextmanager
def interruptible() -> Iterator[None]:
    """DuckDB turns a signal to stop into an ordinary error, which a caller could take for bad input."""
    try:
        yield
    except (RuntimeError, duckdb.Error) as error:
        if _STOPPED.match(str(error)):
            raise KeyboardInterrupt from error
        raise


def literal_path(path: Path) -> str:
    """DuckDB takes each file name as a pattern."""
    return glob.escape(str(path))
