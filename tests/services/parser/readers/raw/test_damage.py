"""Slices that are cut, dropped or overwritten. Whatever is kept must be a row of the whole capture."""

import gzip
import json
from contextlib import contextmanager

import numpy as np
import pytest

from npuscope_parser.readers.raw.files.metadata import Clock
from npuscope_simulator import Fault, FaultKind, Job, simulate
from npuscope_simulator.captures import write_captures
from npuscope_simulator.raw.capture import write_rank
from tests.support.raw_captures import at, decode, finish, kernel_run, kernel_times, new_recorder, without_exports

EVENTS = ("kernels", "comm_ops", "comm_tasks", "host_spans", "device_tasks")


@pytest.fixture(scope="module")
def simulated(tmp_path_factory):
    job = Job(dp=2, tp=2, pp=1, steps=2, micro_batches=2, layers=1, faults=(Fault(FaultKind.GC, (0,)),))
    timeline, folder = simulate(job), tmp_path_factory.mktemp("job")
    return write_captures(timeline, folder, lambda *given: write_rank(*given, slice_bytes=4096), lambda: None)[0]


@pytest.fixture(scope="module")
def real(data, tmp_path_factory):
    return without_exports(data / "raw-ops/mixed-and-aicpu", tmp_path_factory.mktemp("real") / "raw")


@contextmanager
def changed(path, content):
    """None removes the file."""
    original = path.read_bytes()
    path.unlink() if content is None else path.write_bytes(content)
    try:
        yield
    finally:
        path.write_bytes(original)


def damage(content, random):
    start, length = int(random.integers(len(content))), int(random.integers(64, 600))
    before, after = content[:start], content[start + length :]
    return [
        None,
        before,
        content[start:],
        before + after,
        before + random.bytes(length) + after,
        before + bytes(length) + after,
    ][random.integers(6)]


def events(decoded):
    return {table: set(decoded.rows(table, "start_ns", "duration_ns")) for table in EVENTS}


@pytest.mark.parametrize(("capture", "trials"), [("simulated", 90), ("real", 25)])
def test_damage_never_crashes_or_invents_a_row(request, capture, trials):
    folder, random = request.getfixturevalue(capture), np.random.default_rng(5)
    whole = decode(folder)
    truth, names = events(whole), dict(whole.rows("kernels", "start_ns", "name"))
    # A task whose launch is lost still ran. So did the handshake that closes a simulated op.
    op_ends = {start + duration for start, duration in truth["comm_ops"]}
    truth["device_tasks"] |= truth["kernels"] | truth["comm_tasks"]
    streams = {}
    for path in sorted([*folder.rglob("*.slice_*[0-9]"), *folder.rglob("torch.*")]):
        streams.setdefault(path.name.partition(".slice")[0], []).append(path)
    for trial in range(trials):
        slices = list(streams.values())[trial % len(streams)]
        path = slices[random.integers(len(slices))]
        with changed(path, damage(path.read_bytes(), random)):
            decoded = decode(folder)
        context = (trial, path.name, decoded.damage)
        assert not any("Error" in message for message in decoded.damage), context
        for table, rows in events(decoded).items():
            invented = [row for row in rows - truth[table] if table != "device_tasks" or sum(row) not in op_ends]
            assert not invented, (table, context)
        if "task_track" in path.name or "stars_soc" in path.name:
            assert all(names[start] == name for start, name in decoded.rows("kernels", "start_ns", "name")), context
        assert decoded.damage or len(decoded.rows("kernels")) == len(names), context


def test_lost_launches_keep_their_kernels_and_the_names_of_later_ops(simulated):
    whole = decode(simulated)
    with changed(next(simulated.rglob("*api_event*slice_1")), None):
        decoded = decode(simulated)
    assert events(decoded)["kernels"] == events(whole)["kernels"]
    assert ("KERNEL_AICORE",) in decoded.rows("kernels", "name")
    assert set(decoded.rows("comm_ops", "name", "start_ns")) < set(whole.rows("comm_ops", "name", "start_ns"))


@pytest.fixture
def ten_kernels(tmp_path):
    """Each slice of the log holds two kernels."""
    recorder = new_recorder(slice_bytes=256)
    for number in range(10):
        recorder.kernel(kernel_run(f"K{number}", 100 * number, at(100 * number + 20, 100 * number + 70)))
    return finish(recorder, tmp_path)


def log_slice(folder, number):
    return folder / f"device_0/data/stars_soc.data.0.slice_{number}"


def surviving(decoded):
    return "".join(name[1:] for name, _, _ in kernel_times(decoded))


def test_gzipped_slices_are_read(ten_kernels):
    log_slice(ten_kernels, "1.gz").write_bytes(gzip.compress(log_slice(ten_kernels, 1).read_bytes()))
    log_slice(ten_kernels, 1).unlink()
    decoded = decode(ten_kernels)
    assert (surviving(decoded), decoded.damage) == ("0123456789", [])


def test_a_missing_slice_is_counted_and_the_rest_is_kept(ten_kernels):
    log_slice(ten_kernels, 1).unlink()
    decoded = decode(ten_kernels)
    assert surviving(decoded) == "01456789"
    assert decoded.damage == [
        "slices of this stream that are missing or aged out: 1",
        "kernels that were launched but have no whole run: 2",
        "lacks some of its device's work, so its compute and idle times are unknown",
    ]


def test_a_cut_tail_is_counted_and_the_rest_is_kept(ten_kernels):
    log_slice(ten_kernels, 4).write_bytes(log_slice(ten_kernels, 4).read_bytes()[:-10])
    decoded = decode(ten_kernels)
    assert surviving(decoded) == "012345678"
    assert "bytes cut from its end since it was written: 10" in decoded.damage
    assert "bytes left out of this stream as cut or damaged records: 54" in decoded.damage


def resliced(folder, cuts):
    content = b"".join(log_slice(folder, number).read_bytes() for number in range(5))
    for path in folder.glob("device_0/data/stars_soc*"):
        path.unlink()
    for number, (start, end) in enumerate(zip([0, *cuts], [*cuts, len(content)], strict=True)):
        log_slice(folder, number).write_bytes(content[start:end])


def test_records_may_straddle_slices_which_join_in_numeric_order(ten_kernels):
    resliced(ten_kernels, list(range(100, 1280, 100)))
    decoded = decode(ten_kernels)
    assert (surviving(decoded), decoded.damage) == ("0123456789", [])


def test_a_stream_whose_head_aged_out_is_realigned(ten_kernels):
    resliced(ten_kernels, [100, 1000])
    log_slice(ten_kernels, 0).unlink()
    log_slice(ten_kernels, 2).unlink()
    assert surviving(decode(ten_kernels)) == "123456"


def test_lost_and_unknown_records_are_counted(ten_kernels):
    resliced(ten_kernels, [])
    content = bytearray(log_slice(ten_kernels, 0).read_bytes())
    content[0] |= 0x1D
    log_slice(ten_kernels, 0).write_bytes(content[:256] + content[384:])
    decoded = decode(ten_kernels)
    assert surviving(decoded) == "13456789"
    assert "records left out for an unknown kind: 1" in decoded.damage
    assert "places where the device lost records: 1" in decoded.damage


def test_a_capture_without_its_end_is_read_and_flagged(ten_kernels):
    (ten_kernels / "device_0/end_info.0").unlink()
    decoded = decode(ten_kernels)
    assert surviving(decoded) == "0123456789"
    assert decoded.damage == ["profiling never finished (no end_info), so its last records may be missing"]


def test_without_host_tasks_the_device_does_not_pass_for_idle(ten_kernels):
    for path in ten_kernels.glob("host/data/*task_track*"):
        path.unlink()
    decoded = decode(ten_kernels)
    assert not decoded.has("kernels")
    assert "the host recorded no task" in decoded.damage[-1]


@pytest.mark.parametrize(("version", "name"), [("15", "Ascend950"), ("0", "Ascend310 "), ("99", "version 99")])
def test_an_unknown_chip_is_refused_by_name(ten_kernels, version, name):
    info = ten_kernels / "device_0/info.json.0"
    info.write_text(json.dumps(json.loads(info.read_text()) | {"platform_version": version}))
    decoded = decode(ten_kernels)
    assert not decoded.has("kernels")
    assert any(name in message for message in decoded.damage)


@pytest.mark.parametrize("name", ["device_0/dev_start.log.0", "device_0/start_info.0", "host/info.json"])
@pytest.mark.parametrize("content", [None, b"", b"{}"])
def test_damaged_metadata_is_named_and_gives_no_wrong_time(ten_kernels, name, content):
    whole = kernel_times(decode(ten_kernels))
    with changed(ten_kernels / name, content):
        decoded = decode(ten_kernels)
    assert kernel_times(decoded) in ([], whole)
    assert any(name.partition("/")[0] in message and "Error" not in message for message in decoded.damage)


@pytest.mark.filterwarnings("error")
def test_ticks_too_many_for_nanoseconds_do_not_wrap_around():
    assert Clock(0, 0, mhz=50).durations(np.array([2**63 - 1, 50])).tolist() == [2**62, 1_000]
