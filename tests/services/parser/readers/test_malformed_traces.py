"""A fault in a trace's text costs the events that it touches, and device work that it hides is not idle time."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.captures.discovery import find_captures
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS
from npuscope_parser.readers.assembly.reading import read_captures
from npuscope_parser.readers.trace.damage import salvage
from tests.support.exports import breakdown, problems, rows

COUNT = 6
DIALECTS = pytest.mark.parametrize("dialect", ["ascend", "kineto"])
BAD_TEXT = [b"\xff\xfe", rb"C:\Users\job.py", b'say "x"', b"two\nlines", rb"\ud800"]


def events_of(dialect):
    """Host ops and kernels in turn, as text. Each kernel runs for 8 of every 10 microseconds."""
    device = {"cat": "kernel", "args": {}} if dialect == "kineto" else {"args": {"Task Type": "AI_CORE"}}
    return [
        json.dumps({"ph": "X", "name": f"{name}{n}", "pid": 1, "tid": 1, "ts": 10 * n, "dur": 8} | kind).encode()
        for n in range(COUNT)
        for name, kind in (("op", {"cat": "cpu_op", "args": {}}), ("gemm", device))
    ]


def write(folder, dialect, events):
    opening, closing = (b'{"schemaVersion": 1, "traceEvents": [', b"]}") if dialect == "kineto" else (b"[", b"]")
    (path := folder / "trace.json").write_bytes(opening + events + closing)
    return path


def read(folder, dialect, events):
    (capture,) = find_captures(write(folder, dialect, events)).captures
    return read_captures([capture], folder, threads=1)[0]


def counts(data):
    return len(data.tables[HOST_SPANS]), len(data.tables[KERNELS])


@DIALECTS
@pytest.mark.parametrize("join", [b"][", b"]\n[", b"],[", b"", b",,"])
def test_a_bad_join_loses_nothing(tmp_path, dialect, join):
    events = events_of(dialect)
    data = read(tmp_path, dialect, b",".join(events[:5]) + join + b",".join(events[5:]))
    assert (counts(data), data.problems, data.has_holes) == ((COUNT, COUNT), [], False)


@DIALECTS
@pytest.mark.parametrize("text", BAD_TEXT)
@pytest.mark.parametrize(("name", "left"), [(b"op3", (COUNT - 1, COUNT)), (b"gemm3", (COUNT, COUNT - 1))])
def test_a_bad_name_costs_its_event(tmp_path, dialect, text, name, left):
    data = read(tmp_path, dialect, b",".join(events_of(dialect)).replace(name, text))
    assert (counts(data), len(data.problems), data.has_holes) == (left, 1, name == b"gemm3")


@DIALECTS
@pytest.mark.parametrize("filling", [b"\0" * 200, b'"'], ids=["zeroed", "removed"])
def test_a_lost_stretch_between_two_host_ops_is_not_idle_time(tmp_path, load, dialect, filling):
    text = b",".join(events_of(dialect))
    run = load(
        write(
            tmp_path,
            dialect,
            text[: text.index(b'"args"', text.index(b"op2"))] + filling + text[text.index(b"op4") + 1 :],
        )
    )
    assert breakdown(run) == (None, None, None)
    assert "idle times are unknown" in " ".join(problems(run).values())


@given(st.data())
def test_events_that_a_fault_does_not_touch_are_saved(data):
    events = events_of(data.draw(st.sampled_from(["ascend", "kineto"])))
    text = b",".join(events)
    start = data.draw(st.integers(0, len(text)))
    stop = start + data.draw(st.integers(0, 200))
    damaged = text[:start] + b"\0" + data.draw(st.binary(max_size=20)) + b"\0" + text[stop:]
    saved, losses = salvage(damaged, 0)
    assert saved == [event.decode() for event in events if event in damaged]
    assert losses


@pytest.mark.parametrize("fault", [rb'"traceName": "C:\Users", ', b"// Monday\n", b"\0\xff"])
def test_a_fault_beside_the_events_costs_neither_rank_nor_base_time(tmp_path, load, fault):
    path = write(tmp_path, "kineto", b",".join(events_of("kineto")))
    job, base = b'"distributedInfo": {"rank": 3.0}, ', b'"baseTimeNanoseconds": 1750000000000000000}'
    path.write_bytes(b"{" + fault + job + path.read_bytes()[1:-1] + b", " + fault + base)
    assert rows(load(path), "kernels", "rank, min(start_ns)", "true GROUP BY rank") == [(3, 1750000000 * 10**9)]


def launch(n, name="cudaLaunchKernel"):
    return {"ph": "X", "cat": "cuda_runtime", "name": name, "ts": 10 * n, "dur": 1, "args": {"correlation": n}}


def launched(folder, calls, ran, on_side_stream=()):
    kernels = [launch(n, "gemm") | {"cat": "kernel", "dur": 8} for n in ran]
    for kernel in kernels:
        kernel["args"]["stream"] = int(kernel["args"]["correlation"] in on_side_stream)
    return write(folder, "kineto", json.dumps([*calls, *kernels]).encode()[1:-1])


def test_kernels_that_the_profiler_dropped_are_a_problem(tmp_path, load):
    run = load(launched(tmp_path, map(launch, range(8)), ran=[0, 1, 5, 6, 7]))
    assert "lacks the kernels of 3 launches" in " ".join(problems(run).values())
    assert breakdown(run) == (None, None, None)


def test_launches_that_were_still_queued_at_the_end_need_no_kernel(tmp_path, load):
    assert load(launched(tmp_path, map(launch, range(8)), ran=[0, 1, 2, 7], on_side_stream=[7])).problems == []


def test_launches_at_the_edges_or_into_a_graph_need_no_kernel(tmp_path, load):
    names = {2: "cudaStreamBeginCapture", 4: "cudaStreamEndCapture"}
    run = load(launched(tmp_path, [launch(n, names.get(n, "cudaLaunchKernel")) for n in range(8)], ran=[1, 5]))
    assert (run.problems, breakdown(run)) == ([], pytest.approx((0.016, 0, 0.032)))
