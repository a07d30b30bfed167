"""Runs a client's query in a process of its own, with no access to files or the network.

DuckDB's manual says to treat SQL like a shell script. Its own memory limit misses some allocations, and a query can
crash it. So the operating system caps the process, and the server loses nothing when it ends.
"""

import multiprocessing
import resource
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait

import duckdb
import pyarrow as pa

from npuscope.errors import InvalidInputError, LimitError, NpuscopeError, describe_crash
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope.v1.query_pb2 import QueryRequest, QueryResponse
from npuscope.workers.process import describe_exit
from npuscope_report.sql.execution import as_responses, query_cursor, result_batches

_THREADS = 4
# A PIVOT is parsed as several statements in one.
_READING = ("SELECT", "EXPLAIN", "MULTI")
_ONLY_READS = "a server runs one SELECT statement on the run's tables, and opens no file"
_NARROW = "narrow it, or run it on the store itself with --data-dir"


@dataclass(frozen=True)
class QueryLimits:
    time_s: float = 60
    # For the whole process. DuckDB is told of half, so that it mostly fails first, and says why.
    memory_bytes: int = 4 << 30
    row_count: int = 10_000_000
    queries_at_once: int = 4


def answer_confined(
    settings: StoreSettings, request: QueryRequest, limits: QueryLimits, on_exit: Callable[[], None]
) -> Iterator[QueryResponse | None]:
    """Calls `on_exit` when the process has ended, even if a client that stopped reading holds up this generator."""
    spawn = multiprocessing.get_context("spawn")
    try:
        answers, sender = spawn.Pipe(duplex=False)
        process = spawn.Process(target=_work, args=(settings, request.SerializeToString(), limits, sender), daemon=True)
        with sender:
            process.start()
    except BaseException:
        on_exit()
        raise
    watcher = threading.Thread(target=_call_on_exit, args=(process.sentinel, on_exit), daemon=True)
    watcher.start()
    try:
        yield from _relay(answers)
    except EOFError, OSError:
        process.join()
        if process.exitcode == -signal.SIGALRM:
            raise LimitError(f"the query passed the limit of {limits.time_s:g} s; {_NARROW}") from None
        ending = describe_exit(process.exitcode or 0)
        raise LimitError(f"the query's process {ending}, and may have run out of memory; {_NARROW}") from None
    finally:
        process.kill()
        process.join()
        watcher.join()
        answers.close()


def _call_on_exit(sentinel: int, on_exit: Callable[[], None]) -> None:
    wait([sentinel])
    on_exit()


def _relay(answers: Connection) -> Iterator[QueryResponse | None]:
    """The process sends each message's Arrow, and then None or an error."""
    while True:
        if not answers.poll(1):
            yield None
        elif isinstance(answer := answers.recv(), bytes):
            yield QueryResponse(arrow=answer)
        elif answer is None:
            return
        else:
            raise answer


def _work(settings: StoreSettings, request: bytes, limits: QueryLimits, sender: Connection) -> None:
    # No handler is set, so the signal ends the process wherever it is.
    signal.setitimer(signal.ITIMER_REAL, limits.time_s)
    # A terminal's Ctrl-C is the server's to handle.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    pa.set_cpu_count(_THREADS)
    try:
        for response in _responses(settings, QueryRequest.FromString(request), limits):
            sender.send(response.arrow)
        sender.send(None)
    except MemoryError:
        sender.send(LimitError(f"the query ran out of memory; {_NARROW}"))
    except Exception as error:
        sender.send(error if isinstance(error, NpuscopeError) else NpuscopeError(describe_crash(error)))


def _responses(settings: StoreSettings, request: QueryRequest, limits: QueryLimits) -> Iterator[QueryResponse]:
    with (
        closing(Store(settings)) as store,
        query_cursor(store.open_run(request.run), request.sql, through_arrow=True) as cursor,
    ):
        _lock_down(cursor, limits)
        statements = cursor.extract_statements(request.sql)
        if len(statements) != 1 or statements[0].type.name not in _READING:
            raise InvalidInputError(_ONLY_READS)
        row_count = 0
        try:
            for batch in result_batches(cursor, request):
                if (row_count := row_count + len(batch)) > limits.row_count:
                    raise LimitError(f"the result has over {limits.row_count:,} rows, which is the limit; {_NARROW}")
                yield from as_responses(batch)
        except duckdb.PermissionException as error:
            raise InvalidInputError(_ONLY_READS) from error


def _lock_down(cursor: duckdb.DuckDBPyConnection, limits: QueryLimits) -> None:
    """A SELECT can hold a COPY, so these settings guard the files, and the statement's type does not."""
    for setting in (
        f"threads = {_THREADS}",
        f"memory_limit = '{limits.memory_bytes // 2}B'",
        "enable_external_access = false",
        "disabled_filesystems = 'LocalFileSystem'",
        "lock_configuration = true",
    ):
        cursor.execute(f"SET {setting}")
    # Only now: until DuckDB has ended its spare threads, their stacks count.
    resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_bytes, limits.memory_bytes))
