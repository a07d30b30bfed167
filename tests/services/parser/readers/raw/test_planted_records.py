"""Parts of the format that no capture at hand has."""

import json
import struct

import numpy as np
import pytest

from npuscope_parser.readers.raw.device.batches import Flips, batches
from npuscope_parser.readers.raw.device.logs import decode_ids
from npuscope_simulator import Job, simulate
from npuscope_simulator.model.kernels import Core
from npuscope_simulator.raw.capture import contexts
from npuscope_simulator.raw.host import HCCL, MODEL, NODE, TaskId
from npuscope_simulator.records import Span
from tests.support.raw_captures import START_NS, at, decode, finish, kernel_run, kernel_times, new_recorder


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("coded", "expanded", "plain"),
    [
        ((0x0005, 0xF123), False, (5, 0xF123)),
        ((0xB005, 0x0123), False, (5, 0xA123)),
        ((0x2123, 0x9005), False, (5, 0x9123)),
        ((0x7005, 0xF123), True, (0x7005, 0xF123)),
        ((0x8123, 0x802E), True, (0x2E, 0x8123)),
    ],
)
def test_stream_and_task_ids_are_decoded(coded, expanded, plain):
    stream, task = decode_ids(*(np.array([field], np.uint16) for field in coded), expanded)
    assert (stream[0], task[0]) == plain


def test_tasks_that_wrapped_before_a_late_flip_join_the_new_batch():
    flips = Flips(*(np.array([value]) for value in (1, 45, 2, 1)))
    tasks = np.array([65534, 65535, 0, 1, 3])
    assert batches(flips, np.ones(5, int), np.array([10, 20, 30, 40, 50]), tasks).tolist() == [0, 0, 1, 1, 1]


@pytest.fixture
def wrapped(tmp_path, monkeypatch):
    """Twelve kernels on four ids, of which each batch is queued before the one before it has run."""
    monkeypatch.setattr("npuscope_simulator.raw.host.TASK_IDS", 4)

    def write(launch_us):
        recorder = new_recorder(slice_bytes=64)
        planted = [(f"K{number}", 10_000 * number + 500, 10_000 * number + 600) for number in range(12)]
        for number, (name, start, end) in enumerate(planted):
            recorder.kernel(kernel_run(name, launch_us * number, at(start, end)))
        return finish(recorder, tmp_path), planted

    return write


def test_wrapped_ids_join_by_batch(wrapped):
    folder, planted = wrapped(launch_us=20)
    decoded = decode(folder)
    assert (kernel_times(decoded), decoded.damage) == (planted, [])


def test_wrapped_ids_join_by_time_when_one_side_lost_its_flips(wrapped):
    folder, planted = wrapped(launch_us=10_000)
    for path in folder.glob("device_0/data/ts_track*"):
        path.unlink()
    assert kernel_times(decode(folder)) == planted


def test_a_run_whose_host_task_is_lost_takes_no_other_name(wrapped):
    folder, planted = wrapped(launch_us=10_000)
    for number in (4, 5):
        (folder / f"host/data/aging.compact.task_track.slice_{number}").unlink()
    assert kernel_times(decode(folder)) == planted[:4] + planted[5:]


def test_tensors_continue_over_several_records(tmp_path):
    recorder = new_recorder()
    recorder.kernel(kernel_run("Wide", 0, at(20, 30), inputs=((), *((size, 2) for size in range(1, 8)))))
    (kernel,) = decode(finish(recorder, tmp_path)).rows("kernels", "input_shapes", "output_shapes")
    assert kernel == (";1,2;2,2;3,2;4,2;5,2;6,2;7,2", "4")


def test_core_time_follows_the_clock_and_the_block_count_that_the_device_chose(tmp_path):
    recorder = new_recorder()
    recorder.kernel(kernel_run("Fast", 0, at(100, 200)))
    recorder.device.frequency(START_NS + 250_000, 900)
    recorder.kernel(kernel_run("Slow", 20, at(300, 400)))
    task = recorder.kernel(kernel_run("Narrow", 40, at(500, 600)))
    recorder.device.track(15, START_NS + 490_000, struct.pack("<2HI", *task, 20))
    rows = decode(finish(recorder, tmp_path)).rows("kernels", "block_count", "vector_ns")
    assert rows == [(40, 98_000), (40, 196_000), (20, 392_000)]


def test_each_device_of_a_process_is_a_capture_of_its_own_tasks(tmp_path):
    recorder = new_recorder()
    recorder.kernel(kernel_run("Mine", 0, at(100, 200)))
    recorder.folder.device = 1
    recorder.host.call(NODE, "launch", at(20, 30), "aclnn_Theirs")
    recorder.host._track(TaskId(2, 0), 0, "KERNEL_AIVEC", START_NS + 25_000)
    recorder.folder.device = 0
    assert kernel_times(decode(finish(recorder, tmp_path))) == [("Mine", 100, 200)]


@pytest.fixture(scope="module")
def an_op():
    return simulate(Job(dp=2, tp=1, pp=1, steps=1, micro_batches=1, layers=1)).rank(0).ops[0]


def shifted(span, by_ns):
    return Span(span.start_ns + by_ns, span.end_ns + by_ns)


def test_a_replayed_graph_gives_a_row_per_run(tmp_path, an_op):
    recorder = new_recorder()
    recorder.host.call(MODEL, "ModelLoad", Span(START_NS, an_op.launch.end_ns + 10**6))
    kernel, op = recorder.kernel(kernel_run("Add", 0, at(20, 30), Core.CUBE)), recorder.op(an_op, stream=4)
    recorder.device.run(kernel, at(5_000_020, 5_000_040))
    tasks = [shifted(span, 5 * 10**9) for span in contexts(an_op)]
    recorder.device.run(op, shifted(an_op.span, 5 * 10**9), tasks)
    decoded = decode(finish(recorder, tmp_path))
    assert kernel_times(decoded) == [("Add", 20, 30), ("Add", 5_000_020, 5_000_040)]
    (first, first_ns), (second, second_ns) = decoded.rows("comm_ops", "name", "duration_ns")
    assert (first[-4:], second[-4:], first_ns) == ("_0_1", "_0_2", second_ns)
    assert decoded.rows("comm_tasks", "op_index") == [(0,)] * len(an_op.tasks) + [(1,)] * len(an_op.tasks)
    assert decoded.rows("launches") == []


def test_an_op_of_single_tasks_is_timed_by_its_master_stream(tmp_path):
    recorder = new_recorder()
    host, hashed = recorder.host, recorder.folder.hash
    host.call(NODE, "launch", at(0, 100), "hcom_send_")
    older_layout = struct.pack("<2BH2Q", 0, 3, 0x21, 4096, hashed("pp_group"))
    host._compact(NODE, "hccl_op_info", START_NS, older_layout)
    tasks = [("slave", "Memcpy", at(190, 400)), ("master", "Notify_Wait", at(200, 230))]
    for number, (role, name, span) in enumerate([*tasks, ("master", "Memcpy", at(230, 300))]):
        call, plane = at(10 * number + 10, 10 * number + 15), int(role == "slave")
        host.call(HCCL, role, call, name)
        identity = struct.pack("<3Q6I", hashed(name), 0, hashed("pp_group"), 0, 1, 2, 1, plane, 2**32 - 1)
        host._additional(HCCL, "hccl_info", call.start_ns, identity + struct.pack("<40xQ8x2I", 8192, 1, 0))
        recorder.device.run(host.queue(4 + plane, "MEMCPY_ASYNC", call.start_ns), span)
    decoded = decode(finish(recorder, tmp_path))
    (op,) = decoded.rows("comm_ops")
    assert (op["start_ns"], op["duration_ns"]) == (START_NS + 200_000, 100_000)
    assert decoded.rows("op_times", "main_wait_ns", "main_transit_ns") == [(30_000, 70_000)]
    assert op["size_bytes"] == 16_384
    assert (op["group_key"], op["element_count"], op["data_type"]) == (str(hashed("pp_group")), 4096, "FP16")


def test_a_collective_on_the_ai_cpu_is_an_op_and_no_compute(tmp_path):
    recorder = new_recorder()
    recorder.host.call(NODE, "launch", at(0, 100), "hcom_allGather_")
    recorder.host.call(NODE, "launch", at(10, 20), "allGatherAicpuKernel")
    recorder.device.run(recorder.host.queue(3, "KERNEL_AICPU", START_NS + 15_000), at(200, 900))
    decoded = decode(finish(recorder, tmp_path))
    assert decoded.rows("comm_ops", "op_type", "duration_ns") == [("allGather", 700_000)]
    assert decoded.rows("steps", "computing_ns", "communication_ns") == [(0, 700_000)]


@pytest.mark.parametrize(("version", "names"), [("1", ["Core", "Cpu"]), ("4", ["Core"])])
def test_older_chips_log_in_their_own_format(tmp_path, version, names):
    recorder = new_recorder()
    folder = recorder.folder
    for number, (name, task_type) in enumerate([("Core", "KERNEL_AICORE"), ("Cpu", "KERNEL_AICPU")]):
        recorder.host.call(NODE, "launch", at(10 * number, 10 * number + 5), name)
        recorder.host.queue(9, task_type, START_NS + 10_000 * number)
    for is_end, (core_ns, cpu_ns) in enumerate(zip(at(100, 150), at(200, 280), strict=True)):
        record = struct.pack("<2BH2xHQI44x", is_end << 4 | is_end, 0, 0x6BD3, 0, folder.device_tick(core_ns), 0x809)
        folder.add_to_device("hwts", record)
        recorder.device.track(12, cpu_ns, struct.pack("<3HB", 9, 1, 1, 1 + is_end))
    folder.add_to_device("aicore", struct.pack("<6xH8xQ8x8QI28x", 0, 1000, 100, 200, 300, 400, 500, 600, 0, 0, 9))
    path = finish(recorder, tmp_path)
    edit_json(path / "device_0/info.json.0", platform_version=version)
    edit_json(path / "device_0/sample.json", ai_core_profiling_events="0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55")
    decoded = decode(path)
    assert kernel_times(decoded) == [row for row in [("Core", 100, 150), ("Cpu", 200, 280)] if row[0] in names]
    assert decoded.rows("kernels", "vector_vec_ratio", "cube_mac_ratio", "cube_mte1_ratio")[0] == (0.1, 0.2, 0.4)
    assert len(decoded.notes) == 1


def step_trace(tmp_path, tags):
    """Tags as `model:tag`, a microsecond apart."""
    recorder = new_recorder()
    for number, text in enumerate(tags.split()):
        model, tag = map(int, text.split(":"))
        for _ in range(2):
            recorder.device.track(10, START_NS + number * 1000, struct.pack("<2Q3H", 7, model, 2, 0, tag))
    decoded = decode(finish(recorder, tmp_path))

    def in_places(table, *columns):
        rows = decoded.rows(table, "model_id", "iteration", *columns)
        return [(*row[:2], *(time and (time - START_NS) // 1000 for time in row[2:])) for row in rows]

    iterations = in_places("iterations", "start_ns", "fp_start_ns", "bp_end_ns", "end_ns")
    return iterations, in_places("all_reduces", "start_ns", "end_ns")


@pytest.mark.parametrize(
    ("tags", "iterations"),
    [
        ("1:0 1:2 1:3 1:4 1:2 1:3 1:4 1:1", [(1, 1, 0, 1, 2, 3), (1, 2, 3, 4, 5, 6)]),
        ("1:0 1:2 1:3 1:1 1:0 1:2", [(1, 1, 0, 1, 2, 3)]),
        ("1:0 1:4 1:1 1:0 1:4 1:1", [(1, 1, 0, None, None, 1), (1, 2, 3, None, None, 4)]),
        ("1:0 2:0 2:1 1:1", [(1, 1, 0, None, None, 3), (2, 1, 1, None, None, 2)]),
        ("1:0 1:2 1:3 1:2 1:4 1:3 1:4", [(1, 1, 0, 1, 2, 4), (1, 2, 4, 3, 5, 6)]),
        ("1:0 1:2 1:0 1:3 1:4 1:1 1:2 1:3 1:4 1:1", [(1, 1, 0, 1, 3, 4), (1, 2, 2, 6, 7, 8)]),
        ("1:60000 1:60001", [(1, 7, 0, None, None, 1)]),
    ],
)
def test_tags_become_iterations(tmp_path, tags, iterations):
    assert step_trace(tmp_path, tags)[0] == iterations


def test_all_reduces_belong_to_their_iteration(tmp_path):
    _, reduces = step_trace(tmp_path, "1:0 1:10000 1:10001 1:10002 1:10003 1:4 1:10000 1:4")
    assert reduces == [(1, 1, 1, 2), (1, 1, 3, 4), (1, 2, 6, None)]


def with_strategy(tmp_path):
    recorder = new_recorder(slice_bytes=1)
    recorder.kernel(kernel_run("Add", 0, at(20, 30)))
    config = {"rankId": 5, "stageId": 1, "stage_num": 2, "parallelType": "semi_auto_parallel"}
    text = json.dumps({"config": config}).encode()
    for start in range(0, len(text), 7):
        recorder.folder.add_to_host("Framework.parallel_strategy.0", text[start : start + 7])
    return finish(recorder, tmp_path)


def test_strategy_slices_join_in_numeric_order(tmp_path):
    folder = with_strategy(tmp_path / "job_ascend_ms")
    assert (folder / "host/data/Framework.parallel_strategy.0.slice_11").exists()
    decoded = decode(folder.parent)
    assert decoded.rows("parallel_strategy", "parallel_type", "stage_count", "stage") == [("semi_auto_parallel", 2, 1)]
    assert decoded.rows("ranks", "rank", "level") == [(5, 1)]


def test_a_strategy_with_a_missing_slice_is_left_out(tmp_path):
    folder = with_strategy(tmp_path)
    (folder / "host/data/Framework.parallel_strategy.0.slice_10").unlink()
    decoded = decode(folder)
    assert not decoded.has("parallel_strategy")
    assert "was left out: its slices do not join into a parallel strategy" in decoded.damage
