"""Ctrl-C during a query stops the command, and nothing else passes for it."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import duckdb
import pytest

from tests.support.mesh import small_job  # noqa: F401
from tests.support.waiting import wait_for

ENDLESS = "SELECT sum(range) FROM range(1_000_000_000_000_000)"


@pytest.fixture(scope="module")
def run(load, small_job):  # noqa: F811
    return load(small_job)


@pytest.fixture(autouse=True)
def _ctrl_c_is_heard():
    """A shell starts a background job with the signal ignored, and its children inherit that."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


def cpu_ticks(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11])


def test_ctrl_c_ends_a_command_at_once_and_quietly(run, shared_store):
    command = [sys.executable, "-m", "npuscope_cli", "sql", ENDLESS, "--data-dir", shared_store.settings.data_dir]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: cpu_ticks(process.pid) > 300)
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=20)[1].strip(), process.returncode) == ("", 130)
        finally:
            process.kill()


@pytest.mark.parametrize("method", ["rows", "query"])
def test_it_is_no_exception_that_a_rules_catch_all_would_take(run, method):
    threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        getattr(run, method)(ENDLESS)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_cancelled_query_stays_an_error(run):
    def cancel_soon():
        with run.cursor(ENDLESS) as cursor:
            threading.Timer(0.5, cursor.interrupt).start()
            cursor.execute(ENDLESS)

    with pytest.raises(duckdb.InterruptException):
        cancel_soon()


@pytest.mark.parametrize("sql", ["SELECT error('Query interrupted')", "FROM interrupted"])
def test_so_does_one_that_only_speaks_of_interruption(run, sql):
    with pytest.raises(duckdb.Error):
        run.rows(sql)
