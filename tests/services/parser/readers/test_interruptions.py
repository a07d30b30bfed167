"""A signal to stop must not pass for damage, which the store would keep."""

import signal
import sys

import pytest

from npuscope import engine
from npuscope.captures.discovery import find_captures
from npuscope_parser.readers.assembly.reading import read_captures
from npuscope_parser.readers.trace import ascend
from npuscope_parser.readers.trace.events import Dialect
from tests.support.exports import OUTPUT


def assert_stops(path, scratch, after_s):
    (capture,) = find_captures(path).captures
    earlier = signal.signal(signal.SIGVTALRM, lambda *_: sys.exit())
    signal.setitimer(signal.ITIMER_VIRTUAL, after_s)
    try:
        with pytest.raises((KeyboardInterrupt, SystemExit)):
            read_captures([capture], scratch, threads=1)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def test_in_the_query_of_a_trace(data, tmp_path, monkeypatch):
    endless = Dialect({"ph": "VARCHAR"}, "SELECT sum(range) FROM range(1_000_000_000_000_000)", {})
    monkeypatch.setattr(ascend, "DIALECT", endless)
    assert_stops(data / "text-level2/rank0_ascend_pt" / OUTPUT / "trace_view.json", tmp_path, after_s=1)


@pytest.mark.parametrize("stop", [KeyboardInterrupt, SystemExit])
def test_in_a_function_that_a_query_calls(stop):
    def stopped() -> int:
        raise stop

    database = engine.connect(threads=1).create_function("stopped", stopped, side_effects=True)
    with pytest.raises(KeyboardInterrupt), engine.interruptible():
        database.execute("SELECT stopped()")


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_among_the_uneven_rows_of_a_csv(tmp_path):
    (tmp_path / "kernel_details.csv").write_text("Name,Start Time(us),Duration(us)\n" + ",\n" * 10**7)
    assert_stops(tmp_path / "kernel_details.csv", tmp_path, after_s=0.5)
