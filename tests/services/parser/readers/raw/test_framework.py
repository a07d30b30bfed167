"""FRAMEWORK files without a PROF folder, in the layouts of several torch_npu releases."""

import json
import struct

import pytest

from npuscope_simulator.raw.framework import framed
from tests.support.raw_captures import START_NS, decode

MONOTONIC_NS = 5_000_000_000


@pytest.fixture
def capture(tmp_path):
    def write(counts_ticks=False, **files):
        folder = tmp_path / "job_ascend_pt"
        (folder / "FRAMEWORK").mkdir(parents=True)
        start = {"syscnt_enable": counts_ticks, "freq": 100, "start_cnt": 700, "start_monotonic": MONOTONIC_NS}
        end = {"collectionTimeEnd": START_NS + 10**9, "MonotonicTimeEnd": MONOTONIC_NS + 10**9}
        (folder / "profiler_info_0.json").write_text(json.dumps({"start_info": start, "end_info": end}))
        for name, content in files.items():
            (folder / "FRAMEWORK" / f"torch.{name}").write_bytes(content)
        return decode(folder)

    return write


def op(start, end, texts, fixed_size=58, origin=MONOTONIC_NS):
    fixed = struct.pack("<3q4Q", origin + start, origin + end, -1, 1, 9, 9, 0).ljust(fixed_size, b"\0")
    return framed(1, fixed + b"".join(framed(kind, text.encode()) for kind, text in texts.items()))


def spans(decoded):
    rows = decoded.rows("host_spans", "name", "start_ns", "duration_ns")
    return [(name, start - START_NS, duration) for name, start, duration in rows]


@pytest.mark.parametrize(("fixed_size", "types"), [(58, (2, 3, 4, 8)), (58, (3, 4, 5, 8)), (57, (3, 4, 5, 6))])
def test_ops_are_read_in_each_known_layout(capture, fixed_size, types):
    texts = ("aten::乘", "float;float", "2,3;3,4", "train.py(7): step")
    content = op(10, 50, dict(zip(types, texts, strict=True)), fixed_size) + op(60, 70, {types[0]: "b"}, fixed_size)
    decoded = capture(op_range=content)
    assert decoded.rows("host_spans", "name", "input_dtypes", "input_shapes", "stack") == [texts, ("b", *[None] * 3)]
    assert spans(decoded) == [("aten::乘", 10, 40), ("b", 60, 10)]
    assert decoded.damage == []


def test_times_may_be_counter_ticks(capture):
    assert spans(capture(counts_ticks=True, op_range=op(10, 50, {2: "a"}, origin=700))) == [("a", 100, 400)]


def test_a_file_of_an_unknown_layout_is_refused_alone(capture):
    collection = struct.pack("<3Q", 1, MONOTONIC_NS + 5, MONOTONIC_NS + 25)
    decoded = capture(op_range=op(10, 50, {2: "aten::add"}, fixed_size=61), gc_record=collection)
    assert spans(decoded) == [("GC", 5, 20)]
    assert "whose layout is not known" in decoded.damage[0]


def test_a_cut_file_keeps_its_whole_records(capture):
    decoded = capture(op_range=op(10, 50, {2: "a"}) + op(60, 70, {2: "b"})[:30], op_mark=b"")
    assert spans(decoded) == [("a", 10, 40)]
    assert decoded.damage == ["bytes left out from a cut or damaged record to the end: 30"]


def test_frames_nest_and_an_open_one_lasts_to_the_end(capture):
    events = [(0, 0, 1), (10, 1, 0), (20, 2, 0), (30, 0, 1), (40, 3, 2), (45, 0, 3)]
    names = {1: "train.py(1): main", 2: "Linear######140", 3: "<built-in function len>"}
    decoded = capture(
        python_tracer_func=b"".join(struct.pack("<4QB", MONOTONIC_NS + at, 9, 1, *rest) for at, *rest in events),
        python_tracer_hash=b"".join(
            framed(4, struct.pack("<Q", key) + framed(1, name.encode())) for key, name in names.items()
        ),
    )
    assert spans(decoded) == [(names[1], 10, 35), ("nn.Module: Linear", 20, 10), (names[3], 40, 5)]


@pytest.mark.parametrize("component", [b"\0", b""])
def test_memory_gives_totals_and_blocks_by_op(capture, component):
    def event(time, address, size, total, action, device_type=20):
        counts = struct.pack("<7q2b", address, MONOTONIC_NS + time, size, total, 4096, total, 0, device_type, 0)
        return framed(3, counts + component + struct.pack("<2B2Q", action, 0, 9, 1))

    events = [(5, 0xC, -64, 0, 1), (25, 0xA, 512, 512, 0), (26, 0xB, 99, 99, 0, 0), (40, 0xA, -512, 0, 1)]
    decoded = capture(
        op_range=op(10, 90, {2: "outer"}) + op(20, 30, {2: "inner"}),
        memory_usage=b"".join(event(*fields) for fields in [*events, (50, 0xA, 256, 256, 0)]),
    )
    assert decoded.rows("memory", "component", "allocated_bytes") == [("PTA", size) for size in (0, 512, 0, 256)]
    assert decoded.rows("allocations", "name", "size_bytes", "allocated_ns", "released_ns") == [
        (None, 64, None, START_NS + 5),
        ("inner", 512, START_NS + 25, START_NS + 40),
        ("outer", 256, START_NS + 50, None),
    ]
