"""Orders from a real server, through a real collector, to a job that behaves as torch_npu does."""

import json
import os
import threading
import time
from contextlib import closing, contextmanager

import pytest

from npuscope.rpc.server import Listening
from npuscope.v1 import nodes_pb2 as api
from npuscope.v1.nodes_pb2 import CaptureOrder, NodeProgress
from npuscope_cli.serving.servers import running_services
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.watching import job_logs, order_progress
from npuscope_collector.watching.agent import running_collector
from npuscope_collector.watching.ledger import Ledger
from npuscope_collector.watching.orders import Orders
from npuscope_collector.watching.profiler_config import Jobs, pass_on, put_back
from tests.support.command_line import command
from tests.support.orders import ended, get_order, place_order
from tests.support.stand_in_job import SharedMemory, StandInJob
from tests.support.waiting import wait_for

# It would start a capture if the job took it for new.
USERS_CONFIG = b'{"start_step": -1, "active": 1,\r\n "prof_dir": "\xe6\x88\x91"}'
ORDER = CaptureOrder(id="1", job="llama", run="run-1", step_count=4, raw=True)


@pytest.fixture
def llama(tmp_path):
    job = StandInJob(tmp_path / "configs" / "llama")
    job.folder.mkdir(parents=True)
    job.config_file.write_bytes(USERS_CONFIG)
    job.config_file.chmod(0o640)
    return job


@contextmanager
def collecting(parser, home, job_capture_dir=None):
    (home / "captures").mkdir(exist_ok=True)
    settings = CollectorSettings([home / "captures"], "node0", interval_s=0.1, quiet_s=0.1)
    jobs = Jobs(home / "configs", job_capture_dir or home / "captures")
    with (
        closing(Ledger(home / "collector.db", "parser")) as ledger,
        running_collector(parser.client, settings, ledger, jobs, threading.Event()),
    ):
        wait_for(lambda: listed_jobs(parser))
        yield


def listed_jobs(parser):
    online = [node for node in parser.client.collectors() if node.state == api.Node.STATE_ONLINE]
    return [job.name for node in online for job in node.status.jobs]


def identity(path):
    status = path.stat()
    return path.read_bytes(), status.st_ino, status.st_mode, status.st_uid, status.st_mtime_ns


def progress_when(parser, order, condition):
    return wait_for(lambda: condition(found := get_order(parser, order).nodes[0]) and found)


def test_two_orders_at_once_both_record_and_the_users_config_comes_back(parser, llama, tmp_path):
    before = identity(llama.config_file)
    with llama.running(), collecting(parser, tmp_path):
        orders = [ended(parser, order) for order in [place_order(parser), place_order(parser)]]
        wait_for(lambda: identity(llama.config_file) == before)
        step = llama.step
        wait_for(lambda: llama.step > step + 3)
    assert [(order.state, order.nodes[0].rank_count) for order in orders] == [(CaptureOrder.STATE_SUCCEEDED, 4)] * 2
    assert [config["metadata"]["npuscope_run"] for config in llama.captured] == [order.run for order in orders]
    assert parser.ranks_by_run() == {order.run: 4 for order in orders}


def test_an_old_torch_npu_is_told_at_once_and_a_retry_of_the_run_records(parser, llama, tmp_path):
    llama.version = (7, 1, 0)
    with llama.running(), collecting(parser, tmp_path):
        options = ("capture", "--job", "llama", "--run", "r", "--steps", 2, "--server", parser.address)
        assert (
            "On node0: the job's torch_npu is older than 7.2.0"
            in command(tmp_path / "server", *options, status=1).stderr
        )
        llama.is_stepping = False
        retry = place_order(parser, run="r", start_step=llama.step + 10)
        progress_when(parser, retry, lambda progress: progress.trouble == NodeProgress.TROUBLE_NOT_STEPPING)
        llama.is_stepping = True
        assert ended(parser, retry).state == CaptureOrder.STATE_SUCCEEDED


def test_a_silent_node_is_named_and_the_command_fails_after_its_report(parser, llama, tmp_path):
    llama.ranks = (0, 1)
    with llama.running(), collecting(parser, tmp_path):
        status = api.NodeStatus(name="node1", jobs=[api.NodeJob(name="llama")])
        parser.client.agent.Heartbeat(api.HeartbeatRequest(status=status, stopping=True))
        with serving_readers(parser) as readers:
            options = ("--server", parser.address, "--tuner", readers, "--advisor", readers, "--json")
            printed = command(tmp_path / "server", "capture", "--job", "llama", "--steps", 2, *options, status=1)
    assert printed.json["coverage"]["missing_ranks"] == [2, 3]
    assert "On node1: its collector is silent" in printed.stderr
    assert "the report lacks captures from node1" in printed.stderr


@contextmanager
def serving_readers(parser):
    with running_services(["tuner", "advisor"], parser.store.settings, Listening()) as listening:
        yield str(listening.address)


@pytest.mark.parametrize(
    ("job_settings", "order_settings", "trouble", "is_final"),
    [
        ({"is_stepping": False}, {}, NodeProgress.TROUBLE_NO_OPTIMIZER_STEPS, False),
        ({}, {"start_step": 1}, NodeProgress.TROUBLE_START_STEP_AWAITED, False),
        ({"is_daemon": True}, {}, NodeProgress.TROUBLE_NOT_EXPORTED, True),
        ({"memory": SharedMemory(is_made=True)}, {}, NodeProgress.TROUBLE_SHARED_MEMORY, True),
    ],
)
def test_an_order_that_brings_nothing_says_why(
    parser, llama, tmp_path, monkeypatch, job_settings, order_settings, trouble, is_final
):
    monkeypatch.setattr(order_progress, "_EXPORT_BEGINS_WITHIN_S", 0)
    with StandInJob(llama.folder, **job_settings).running(), collecting(parser, tmp_path):
        progress = progress_when(parser, place_order(parser, **order_settings), lambda progress: progress.trouble)
    assert (progress.trouble, progress.state == NodeProgress.STATE_FAILED) == (trouble, is_final)
    assert llama.config_file.read_bytes() == USERS_CONFIG


def test_captures_that_go_elsewhere_are_pointed_out(parser, llama, tmp_path):
    with llama.running(), collecting(parser, tmp_path, job_capture_dir=tmp_path / "elsewhere"):
        progress = progress_when(parser, place_order(parser, raw=True), lambda progress: progress.trouble)
    assert progress.trouble == NodeProgress.TROUBLE_CAPTURES_NOT_FOUND


def test_a_job_whose_order_another_job_would_obey_is_not_triggered(parser, llama, tmp_path):
    qwen = StandInJob(tmp_path / "configs" / "qwen", memory=llama.memory)
    with llama.running(), qwen.running(), collecting(parser, tmp_path):
        assert listed_jobs(parser) == ["llama", "qwen"]
        order = ended(parser, place_order(parser))
    assert (order.state, order.nodes[0].trouble) == (CaptureOrder.STATE_FAILED, NodeProgress.TROUBLE_SHARED_MEMORY)
    assert llama.captured == qwen.captured == []


@pytest.mark.parametrize(("is_killed", "is_local"), [(True, True), (False, False)])
def test_a_job_that_has_ended_is_dropped_and_fails_its_order(parser, llama, tmp_path, monkeypatch, is_killed, is_local):
    if not is_local:
        monkeypatch.setattr(job_logs, "_is_local", lambda _: False)
    llama.is_stepping = False
    launch = llama.running(is_killed=is_killed)
    launch.__enter__()
    with collecting(parser, tmp_path):
        order = place_order(parser)
        progress_when(parser, order, lambda progress: progress.passed_on_ns)
        launch.__exit__(None, None, None)
        assert ended(parser, order).nodes[0].trouble == NodeProgress.TROUBLE_JOB_ENDED
        assert not listed_jobs(parser)
        with StandInJob(llama.folder).running():
            wait_for(lambda: listed_jobs(parser))


def test_a_job_that_may_have_ended_keeps_no_other_from_recording(parser, llama, tmp_path, monkeypatch):
    monkeypatch.setattr(job_logs, "_is_local", lambda _: False)
    with StandInJob(tmp_path / "configs" / "qwen", memory=SharedMemory(is_made=True)).running():
        pass
    with llama.running(), collecting(parser, tmp_path):
        assert progress_when(parser, place_order(parser), lambda progress: progress.rank_count).rank_count == 4


def test_a_restarted_collector_does_not_trigger_the_job_again(parser, llama, tmp_path):
    llama.is_daemon = True
    with llama.running():
        with collecting(parser, tmp_path):
            order = place_order(parser)
            progress_when(parser, order, lambda progress: progress.state == NodeProgress.STATE_RECORDED)
        with collecting(parser, tmp_path):
            time.sleep(1.5)
    assert (len(llama.captured), llama.config_file.read_bytes()) == (1, USERS_CONFIG)


def test_the_config_that_a_killed_collector_left_is_restored_by_the_next(llama, tmp_path):
    before = identity(llama.config_file)
    pass_on(ORDER, llama.folder, tmp_path)
    Orders(Jobs(llama.folder.parent, tmp_path), tmp_path, patience_s=1).drop_lapsed()
    assert identity(llama.config_file) == before


def test_an_order_triggers_the_job_once_and_a_config_written_since_stays(llama, tmp_path):
    os.utime(llama.config_file, (time.time() + 100,) * 2)
    before = llama.config_file.stat()
    changed_ns = pass_on(ORDER, llama.folder, tmp_path)
    written = json.loads(llama.config_file.read_text())
    assert changed_ns // 10**9 > int(before.st_mtime)
    assert [written[key] for key in ("start_step", "active", "analyse", "with_stack")] == [-1, 4, False, False]
    assert written["metadata"]["npuscope_run"] == "run-1"
    assert pass_on(ORDER, llama.folder, tmp_path) == changed_ns
    llama.config_file.write_text('{"active": 9}')
    put_back(llama.folder, lambda _: False)
    assert [path.read_text() for path in llama.folder.glob("profiler_config*")] == ['{"active": 9}']


def test_a_config_behind_a_link_is_no_job(llama, tmp_path):
    (llama.folder.parent / "linked-file").mkdir()
    (llama.folder.parent / "linked-file" / "profiler_config.json").symlink_to(llama.config_file)
    (llama.folder.parent / "linked-folder").symlink_to(llama.folder)
    orders = Orders(Jobs(llama.folder.parent, tmp_path), tmp_path, patience_s=1)
    orders.look()
    assert [job.name for job in orders.jobs()] == ["llama"]
