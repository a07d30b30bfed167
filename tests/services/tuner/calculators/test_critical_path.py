import pytest

from npuscope.v1.communication_pb2 import COMMUNICATION_SPLIT_OP
from npuscope.v1.links_pb2 import LINK_SPLIT_OP
from tests.support.planted import MS, group, span
from tests.support.tuner import skipped

HIDDEN, FIRST, SECOND, OFF_PATH = (f"hcom_allReduce__001_{index}_1" for index in range(4))
SEND = "hcom_send__001_9_1"


def kernel(start_ms, end_ms, name):
    return span(start_ms, end_ms, name=name, stream=1, core="AI_CORE")


def capture(rank):
    """The longest op runs wholly under compute, and the op after it for 2 of its 12 ms."""
    ops = [
        span(10, 50, name=HIDDEN, stream=2),
        span(50, 62, name=FIRST, stream=2),
        span(64, 66, name=OFF_PATH, stream=3),
        span(70, 75, name=SECOND, stream=2),
        span(75, 95, name=SEND, stream=2),
    ]
    copy = {"name": "Memcpy", "link_type": "HCCS", "local_rank": rank, "peer": 1 - rank, "size_bytes": 1000}
    return {
        "kernels": [kernel(0, 10, "a"), kernel(10, 52, "b"), kernel(62, 70, "c"), kernel(96, 100, "d")],
        "comm_ops": [op | {"group_key": "1001"} for op in ops],
        "comm_tasks": [copy | {"op_name": op["name"], "start_ns": op["start_ns"], "duration_ns": MS} for op in ops],
        "groups": [group("1001", [0, 1], rank)],
    }


@pytest.fixture(scope="module")
def run(plant):
    return plant({rank: capture(rank) for rank in (0, 1)})


def test_the_path_follows_streams_and_otherwise_the_event_that_ended_last(ask, run):
    path = ask(run, "GetCriticalPath", page_size=3)
    assert [event.name for event in path.events] == ["a", HIDDEN, FIRST, "c", SECOND, SEND, "d"]
    assert (path.rank, path.compute_ns, path.communication_ns, path.gap_ns) == (0, 22 * MS, 77 * MS, MS)


def test_top_ops_leave_out_an_op_hidden_under_compute_and_sends(ask, run):
    path = ask(run, "GetCriticalPath", rank=1)
    assert [(op.name, op.serial_ns) for op in path.top_ops] == [(FIRST, 10 * MS), (SECOND, 5 * MS)]
    assert (path.events[1].name, path.events[1].serial_ns) == (HIDDEN, 0)


def test_the_limited_views_hold_the_top_ops_on_every_rank(ask, run):
    records = ask(run, "ListCommunication", split=COMMUNICATION_SPLIT_OP, critical_ops={}).records
    assert [(each.rank, each.op_name) for each in records] == [(0, FIRST), (0, SECOND), (1, FIRST), (1, SECOND)]
    links = ask(run, "ListLinks", split=LINK_SPLIT_OP, critical_ops={"top_count": 1}).links
    assert [(link.rank, link.peer_rank, link.op_name) for link in links] == [(0, 1, FIRST), (1, 0, FIRST)]
    assert [link.size_bytes for link in ask(run, "ListLinks", critical_ops={}).links] == [2000, 2000]


def test_an_op_that_overlaps_the_first_kernel_ends_the_walk(ask, plant):
    run = plant({0: {"kernels": [kernel(0, 10, "a")], "comm_ops": [span(5, 20, name=FIRST)]}})
    path = ask(run, "GetCriticalPath")
    assert [(event.name, event.serial_ns) for event in path.events] == [(FIRST, 10 * MS)]


def test_events_without_length_do_not_trap_the_walk(ask, plant):
    run = plant({0: {"kernels": [kernel(0, 1, "a"), kernel(1, 1, "b"), kernel(1, 1, "c")]}})
    assert [event.name for event in ask(run, "GetCriticalPath").events] == ["a", "b", "c"]
    assert not ask(run, "ListCommunication", critical_ops={}).records


def test_a_rank_without_kernels_has_no_path(ask, pipeline):
    path = ask(pipeline, "GetCriticalPath", rank=1)
    assert (list(path.events), path.HasField("compute_ns"), skipped(path)) == ([], False, {"critical-path": []})
    limited = ask(pipeline, "ListLinks", critical_ops={"rank": 1})
    assert (list(limited.links), skipped(limited)) == ([], {"critical-path": []})


@pytest.mark.parametrize("rank", [None, 1])
def test_a_kernel_file_that_falls_short_of_the_vendors_compute_time_gives_no_path(ask, load, data, rank):
    """Rank 1 lists 2 ms of kernels, and its step_trace_time.csv has 75 ms of computing."""
    run = load(data / "rdma-2023")
    path, idle = ask(run, "GetCriticalPath", rank=rank), ask(run, "ExplainIdle", rank=rank)
    assert (path.HasField("compute_ns"), skipped(path)) == (False, {"critical-path": []})
    assert (list(idle.shares), skipped(idle)) == ([], {"idle-gaps": []})


def test_the_default_path_is_of_a_rank_with_all_its_kernels(ask, plant):
    run = plant({0: capture(0) | {"steps": [{"computing_ns": 90 * MS}]}, 1: capture(1)})
    assert ask(run, "GetCriticalPath").rank == 1
