"""DuckDB, set up the same way everywhere."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import duckdb

# In a query, or in a Python function that it calls.
_STOPPED = re.compile(r"[\w :]*(interrupted|executing the UDF: (KeyboardInterrupt|SystemExit))")


@cache
def shared() -> duckdb.DuckDBPyConnection:
    """This process's database for queries; take a cursor to use it."""
    return connect()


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
