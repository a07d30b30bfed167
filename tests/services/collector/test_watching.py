import json
import shutil
import threading

import pytest

from npuscope.captures.discovery import find_captures
from npuscope.client import Client
from npuscope.errors import InvalidInputError, UnavailableError
from npuscope.v1.parser_pb2 import GetRunRequest
from npuscope_collector.parts import open_within
from npuscope_collector.settings import CollectorSettings
from npuscope_collector.shipping import Shipper
from npuscope_simulator import simulate, write_text
from tests.support.collecting import keep_ranks, look_until, shipped_after_a_look
from tests.support.mesh import SMALL_JOB, capture_folder
from tests.support.servers import free_port
from tests.support.waiting import wait_for


def wait_for_run(parser, condition):
    return wait_for(lambda: parser.client.runs() and condition(run := parser.store.open_run()) and run)


def test_it_waits_for_quiet_and_ships_nothing_again_after_a_restart(parser, watch, job):
    keep_ranks(job, 0)
    before = {path: path.stat().st_mtime_ns for path in job.rglob("*")}
    patient = watch(parser.client, job, quiet_s=3600)
    assert (shipped_after_a_look(patient), patient.pending_count) == (0, 1)
    assert shipped_after_a_look(watch(parser.client, job)) == 1
    assert shipped_after_a_look(watch(parser.client, job)) == 0
    assert {path: path.stat().st_mtime_ns for path in job.rglob("*")} == before


def test_an_unfinished_capture_goes_as_partial_and_is_replaced_when_it_grows(parser, watch, job):
    keep_ranks(job, 0, 1)
    trace = capture_folder(job, 1) / "ASCEND_PROFILER_OUTPUT" / "trace_view.json"
    whole = trace.read_bytes()
    trace.write_bytes(whole[: whole.index(b"}", len(whole) // 2)])
    assert shipped_after_a_look(watch(parser.client, job)) == 1
    watcher = watch(parser.client, job, partial_after_s=0)
    assert shipped_after_a_look(watcher) == 1
    partial = wait_for_run(parser, lambda run: run.ranks == [0, 1])
    assert [problem.rank for problem in partial.problems if "is partial" in problem.message] == [1]
    parser.collect(job)
    assert parser.store.open_run().problems == partial.problems
    trace.write_bytes(whole)
    assert shipped_after_a_look(watcher) == 2
    wait_for_run(parser, lambda run: not run.problems)
    assert parser.ranks_by_run() == {partial.name: 2}


def test_nodes_join_one_run_and_a_second_window_is_a_second_run(parser, tmp_path):
    """The second window even reuses the first one's paths."""
    first, later = (write_text(simulate(SMALL_JOB), tmp_path / name) for name in ("first", "later"))
    for rank, folder in later.items():
        _shift_by_a_day(folder, rank)
    for window in (first, later):
        for rank in (0, 1):
            shutil.rmtree(tmp_path / "job", ignore_errors=True)
            shutil.copytree(window[rank], tmp_path / "job" / "latest")
            parser.collect(tmp_path / "job", node=f"node{rank}")
    assert list(parser.ranks_by_run().values()) == [2, 2]


def _shift_by_a_day(folder, rank):
    end_ns = json.loads((folder / f"profiler_info_{rank}.json").read_text())["end_info"]["collectionTimeEnd"]
    day = str(end_ns)[:5]
    for path in folder.rglob("*.*"):
        path.write_text(path.read_text().replace(day, str(int(day) + 1)))


def test_a_run_is_arriving_while_it_is_watched_and_not_after_once(parser, watch, job):
    keep_ranks(job, 0, 1)
    look_until(watch(parser.client, job), lambda: list(parser.ranks_by_run().values()) == [2])
    assert [run.arriving for run in parser.client.runs()] == [True]
    parser.collect(job)
    assert [run.arriving for run in parser.client.runs()] == [False]


def test_host_and_device_come_from_the_rank_table(parser, job):
    keep_ranks(job, 1)
    server = {"server_id": "a", "host_ip": "192.0.2.7", "device": [{"device_id": "6", "rank_id": "1"}]}
    (job / "hccl.json").write_text(json.dumps({"status": "completed", "version": "1.0", "server_list": [server]}))
    parser.collect(job)
    (capture,) = parser.client.parser.GetRun(GetRunRequest()).captures
    assert (capture.host, capture.device_id) == ("192.0.2.7", 6)


def test_no_link_leads_out_of_the_watched_folder(parser, watch, job, tmp_path):
    outside = capture_folder(job, 0).rename(tmp_path / "outside_ascend_pt")
    for rank in (2, 3):
        shutil.rmtree(capture_folder(job, rank))
    (job / "linked_ascend_pt").symlink_to(outside)
    assert shipped_after_a_look(watch(parser.client, job)) == 1
    with pytest.raises(InvalidInputError, match="link out"):
        open_within(job / "linked_ascend_pt" / "profiler_info_0.json", job.resolve())


def test_deleting_waits_for_the_parse_and_spares_what_is_unfinished(parser, watch, job, monkeypatch):
    keep_ranks(job, 0, 1)
    unfinished = capture_folder(job, 1)
    (unfinished / "profiler_info_1.json").unlink()
    monkeypatch.setattr("npuscope_collector.shipping._FIRST_CONTACT_S", 0)
    with Client.connect(f"127.0.0.1:{free_port()}") as nobody, pytest.raises(UnavailableError):
        watch(nobody, job, delete_shipped=True).look_if_due()
    assert len(list(job.iterdir())) == 2
    parser.runner.paused = True
    watcher = watch(parser.client, job, delete_shipped=True, partial_after_s=0)
    assert [shipped_after_a_look(watcher) for _ in range(3)] == [2, 2, 2]
    assert len(list(job.iterdir())) == 2
    parser.runner.paused = False
    wait_for_run(parser, lambda run: run.ranks == [0, 1])
    look_until(watcher, lambda: list(job.iterdir()) == [unfinished])


def test_the_bandwidth_cap_spaces_the_parts(parser, job):
    class Clock(threading.Event):
        waited_s = 0

        def wait(self, seconds):
            self.waited_s += seconds

    shipper = Shipper(parser.client, patience_s=0, bytes_per_s=1_000, stopping=(clock := Clock()))
    shipper.ship(CollectorSettings([job], "node0").shipment(job, find_captures(job).captures[0]))
    assert clock.waited_s == pytest.approx(shipper.sent_bytes / 1_000)
    assert shipper.sent_bytes > 1_000
