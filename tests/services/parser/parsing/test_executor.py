import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from npuscope.workers.roles import PARSE
from npuscope.workers.tasks import Task
from npuscope_parser.local import LocalIngest, ingest
from npuscope_parser.parsing import executor
from npuscope_parser.parsing.executor import ParseJob, into_batches
from npuscope_parser.parsing.prefetch import Prefetch
from tests.support.mesh import Command
from tests.support.poison import parse_or_die
from tests.support.waiting import wait_for

MIB = 2**20


@given(
    st.lists(st.tuples(st.integers(0, 100 * MIB) | st.integers(0, MIB), st.booleans()), max_size=99), st.integers(1, 8)
)
def test_only_small_captures_that_never_ended_a_parser_share_a_batch(drawn, worker_count):
    jobs = [ParseJob(str(number), "", [], size, {}, "", alone) for number, (size, alone) in enumerate(drawn)]
    batches = into_batches(jobs, worker_count)
    assert [job for batch in batches for job in batch] == jobs
    for shared in (batch for batch in batches if len(batch) > 1):
        assert sum(job.size_bytes for job in shared) <= 40 * MIB
        assert not any(job.needs_isolation for job in shared)


def test_a_local_capture_that_kills_its_worker_fails_alone_and_is_tried_again_next_time(store, job, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(executor, "PARSE_CAPTURES", Task(PARSE, parse_or_die))
        patch.setattr(executor, "_MOST_CRASHES", 1)
        with closing(Prefetch(job)) as prefetch, closing(LocalIngest(store, prefetch)) as begun:
            run = store.open_run(begun.finish().run)
    assert (run.ranks, [problem.rank for problem in run.problems]) == ([0, 2, 3], [1])
    assert "signal 9" in run.problems[0].message
    assert store.open_run(ingest(store, job).run).ranks == [0, 1, 2, 3]


def test_a_second_analysis_of_one_folder_leaves_the_firsts_files_alone(store, job):
    with closing(Prefetch(job, in_process=True)) as prefetch, closing(LocalIngest(store, prefetch)) as second:
        run = store.open_run(ingest(store, job).run)
        assert second.finish().run == run.name
    assert run.rows("SELECT count(DISTINCT rank) FROM kernels JOIN kernel_sums USING (rank)") == [(4,)]
    assert {file.key.rpartition("/")[0] for file in store.files.list_tree("captures")} == {
        each.folder for each in run.captures
    }


def workers_of(command):
    return [pid for pid in command.children() if b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_analyze_outlives_a_killed_worker(job, tmp_path):
    with closing(Command(tmp_path / "log", "analyze", job, "--data-dir", tmp_path / "store")) as command:
        (worker,) = command.wait_until(lambda: workers_of(command))
        wait_for(lambda: "duckdb" in Path(f"/proc/{worker}/maps").read_text())
        os.kill(worker, signal.SIGKILL)
        assert command.popen.wait() == 0
    output = command.log.read_text()
    assert ("4 of 4 ranks" in output, "Traceback" in output) == (True, False)


KILLED_AFTER_PARSING = """
import os, pathlib, sys
from npuscope.store.settings import StoreSettings
from npuscope.store.store import Store
from npuscope_parser import local
local.store_folder = lambda *_: os.kill(os.getpid(), 9)
local.ingest(Store(StoreSettings(pathlib.Path(sys.argv[1]))), pathlib.Path(sys.argv[2]))
"""


def test_what_a_killed_analysis_parsed_is_deleted_and_a_live_ones_is_not(store, job, npuscope):
    def parsed_folders():
        return {file.key.rpartition("/")[0] for file in store.files.list_tree("captures")}

    arguments = [sys.executable, "-c", KILLED_AFTER_PARSING, store.settings.data_dir, job]
    assert subprocess.run(arguments, check=False).returncode == -signal.SIGKILL
    leaked = parsed_folders()
    with closing(Prefetch(job, in_process=True)) as prefetch, closing(LocalIngest(store, prefetch)) as begun:
        assert (len(leaked), leaked & parsed_folders()) == (4, set())
        assert npuscope("runs", "prune").stdout == "No run is past the limits.\n"
        run = store.open_run(begun.finish().run)
    assert run.rows("SELECT count(DISTINCT rank) FROM kernels") == [(4,)]
