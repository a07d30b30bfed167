"""A trace that is read in pieces gives what it gives in one."""

import gc
import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from npuscope.captures.discovery import find_captures
from npuscope.tables.host import HOST_SPANS
from npuscope_parser.readers.assembly.reading import read_captures
from npuscope_parser.readers.trace import events, pieces
from npuscope_parser.readers.trace.envelope import open_envelope
from tests.support.exports import OUTPUT, cut, rewrite_json

RANK0 = "text-level2/rank0_ascend_pt"
TRICKY_TEXT = st.sampled_from(["}, {", '}, {"ph": "X"}', "]", "\\", "训练"]) | st.text(max_size=5)
EVENTS = st.fixed_dictionaries(
    {"name": TRICKY_TEXT, "ph": st.just("X"), "args": st.lists(st.dictionaries(st.just("a"), TRICKY_TEXT), max_size=3)}
)


def shrink(patch, piece_bytes):
    patch.setattr(pieces, "PIECE_BYTES", piece_bytes)
    patch.setattr(pieces, "_WINDOWS", (piece_bytes // 2, 4 * piece_bytes))


def read(trace, scratch):
    (capture,) = find_captures(trace).captures
    return read_captures([capture], scratch, threads=2)[0]


@given(st.lists(EVENTS, min_size=1, max_size=30), st.integers(100, 400), st.sampled_from([None, 2]))
def test_the_pieces_hold_every_event_once(tmp_path_factory, written, piece_bytes, indent):
    trace = tmp_path_factory.mktemp("pieces") / "trace.json"
    trace.write_bytes(json.dumps(written, indent=indent, ensure_ascii=False).encode())
    envelope, found = open_envelope(trace), []
    with pytest.MonkeyPatch.context() as patch:
        shrink(patch, piece_bytes)
        for piece in pieces.split(envelope):
            found += json.loads(pieces.array_text(envelope, piece)[0].as_py())
    assert found == written


@pytest.mark.parametrize(
    ("folder", "pattern", "change"),
    [
        (RANK0, "trace_view.json", lambda _: None),
        (RANK0, "trace_view.json", lambda path: cut(path, 0.7)),
        (RANK0, "trace_view.json", lambda path: rewrite_json(path, lambda rows: {"traceEvents": rows})),
        ("kineto-8rank", "worker3*", lambda _: None),
    ],
    ids=["whole", "cut", "wrapped", "kineto"],
)
def test_a_real_trace_gives_the_same_tables(copy_of, tmp_path, monkeypatch, folder, pattern, change):
    (trace,) = copy_of(folder).rglob(pattern)
    change(trace)
    whole = read(trace, tmp_path)
    shrink(monkeypatch, 2**14)
    assert len(pieces.split(open_envelope(trace))) > 10
    in_pieces = read(trace, tmp_path)
    assert sum(rows.num_rows for rows in whole.tables.values()) > 100
    assert {table: rows.to_pylist() for table, rows in in_pieces.tables.items()} == {
        table: rows.to_pylist() for table, rows in whole.tables.items()
    }


def test_malformed_traces_leave_no_database_behind(tmp_path):
    def reader_count():
        gc.collect()
        return sum(type(each) is events._PieceReader for each in gc.get_objects())

    trace = tmp_path / "trace_view.json"
    trace.write_text(f"[!, {json.dumps(host_call(1))}]")
    read(trace, tmp_path)
    before = reader_count()
    assert all(read(trace, tmp_path).problems for _ in range(5))
    assert reader_count() <= before


@pytest.mark.parametrize(("mark", "wrong"), [(b'"ph"', b"!"), (b"aten::", b"\xff")])
def test_damage_in_one_piece_is_located(copy_of, tmp_path, monkeypatch, mark, wrong):
    trace = copy_of(RANK0) / OUTPUT / "trace_view.json"
    content = trace.read_bytes()
    damage = content.index(mark, 250_000)
    trace.write_bytes(content[:damage] + wrong + content[damage + 1 :])
    shrink(monkeypatch, 100_000)
    ((_, message),) = read(trace, tmp_path).problems
    assert f"not valid JSON in UTF-8 at byte {content.rindex(b'{', 0, damage):,};" in str(message)


def host_call(index, stack=""):
    return {"ph": "X", "cat": "cpu_op", "name": "aten::add", "ts": index, "dur": 1, "args": {"Call stack": stack}}


def test_events_far_larger_than_a_piece_are_read(tmp_path):
    trace = tmp_path / "trace_view.json"
    trace.write_text(json.dumps([host_call(index, "x" * 15 * 2**20) for index in range(4)]))
    assert len(pieces.split(open_envelope(trace))) == 4
    assert read(trace, tmp_path).tables[HOST_SPANS]["start_ns"].to_pylist() == [0, 1000, 2000, 3000]


def test_events_that_hold_long_lists_of_objects_are_read(tmp_path):
    trace = tmp_path / "trace_view.json"
    trace.write_text(json.dumps([host_call(index, [{"a": 1}] * 3000) for index in range(800)] + [host_call(800)]))
    assert len(pieces.split(open_envelope(trace))) > 10
    assert len(read(trace, tmp_path).tables[HOST_SPANS]) == 801


@pytest.mark.parametrize("filling", [b'"' + b"x" * 60 * 2**20 + b'",', b"1," * 3 * 2**20], ids=["text", "values"])
def test_what_is_no_series_of_events_is_refused(tmp_path, filling):
    trace, event = tmp_path / "trace_view.json", json.dumps(host_call(1)).encode()
    trace.write_bytes(b"[" + event + b"," + filling + event + b"]")
    (lost,) = read(trace, tmp_path).lost_files
    assert "within the limits of 16 MiB" in str(lost.reason)


@pytest.mark.parametrize(
    "wrong", [{"dur": "long"}, {"dur": 1e300}, {"ts": "noon"}, {"ts": 1e30}, {"ts": [1]}, {"name": None}]
)
@pytest.mark.parametrize(("folder", "pattern"), [(RANK0, "trace_view.json"), ("kineto-8rank", "worker3*")])
def test_one_damaged_event_costs_only_itself(copy_of, tmp_path, folder, pattern, wrong):
    (original,) = copy_of(folder).rglob(pattern)
    document = json.loads(gzip.decompress(original.read_bytes()) if original.suffix == ".gz" else original.read_bytes())
    listed = document["traceEvents"] if isinstance(document, dict) else document
    next(event for event in listed if event.get("name", "").startswith("aten::") and event["ph"] == "X").update(wrong)
    trace = tmp_path / "damaged.json"
    trace.write_text(json.dumps(document))
    whole, damaged = read(original, tmp_path), read(trace, tmp_path)
    assert len(damaged.tables[HOST_SPANS]) == len(whole.tables[HOST_SPANS]) - 1
    assert any("they (1) are left out" in str(message) for _, message in damaged.problems)
