"""Captures share a run on the evidence of their collectives. The truth is which simulated job wrote them."""

import shutil
from dataclasses import replace

import pytest

from npuscope_parser.evidence.by_order import weigh_by_order
from npuscope_parser.evidence.sync_points import Side
from npuscope_parser.evidence.verdicts import Verdict
from npuscope_parser.local import ingest
from npuscope_simulator import Job, simulate, write_text
from tests.support.planted import MS, group, span, store_planted

# Each host is one pipeline stage.
JOB = Job(dp=4, tp=2, pp=2, steps=2, layers=1, micro_batches=2, counters_per_kernel=0, host_clock_offset_ns=30 * MS)
SECOND = 1000 * MS


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """Two healthy jobs with the same groups, that ran at the same time."""
    folder = tmp_path_factory.mktemp("jobs")
    return {name: write_text(simulate(replace(JOB, seed=seed)), folder / name) for seed, name in enumerate("ab")}


def gather(folder, captures_by_job):
    for name, captures in captures_by_job.items():
        for rank, capture in captures:
            shutil.copytree(capture, folder / f"{name}{rank}_ascend_pt")
    return folder


def hosts(jobs, name, *numbers):
    return [(rank, capture) for rank, capture in jobs[name].items() if rank // 8 in numbers]


def jobs_of_runs(store, names):
    runs = [store.open_run(name).captures for name in names]
    return sorted("".join(capture.label.rpartition("/")[2][0] for capture in run) for run in runs)


@pytest.mark.parametrize(("hosts_of_a", "hosts_of_b"), [((0,), (1,)), ((0, 1), (0, 1))])
def test_two_jobs_in_one_folder_stay_two_runs(parser, jobs, tmp_path, hosts_of_a, hosts_of_b):
    folder = gather(tmp_path / "in", {"a": hosts(jobs, "a", *hosts_of_a), "b": hosts(jobs, "b", *hosts_of_b)})
    truth = ["a" * 8 * len(hosts_of_a), "b" * 8 * len(hosts_of_b)]
    parser.collect(folder)
    shared = set(parser.ranks_by_run())
    assert jobs_of_runs(parser.store, shared) == truth
    ingest(parser.store, folder, "named")
    assert jobs_of_runs(parser.store, set(parser.ranks_by_run()) - shared) == truth


UNMARKED = replace(JOB, dp=8, pp=1, steps=3, step_markers=False)


def test_halves_of_two_jobs_without_step_markers_stay_apart(store, tmp_path):
    halves = {
        "a": write_text(simulate(replace(UNMARKED, uncaptured=tuple(range(8, 16)))), tmp_path / "a").items(),
        "b": write_text(
            simulate(replace(UNMARKED, uncaptured=tuple(range(8)), sequence_length=10240)), tmp_path / "b"
        ).items(),
    }
    assert len(store.open_run(ingest(store, gather(tmp_path / "in", halves)).run).ranks) == 8


@pytest.mark.parametrize(
    "job",
    [
        replace(UNMARKED, late_starts=tuple(range(8, 16))),
        replace(JOB, uncaptured=tuple(rank for rank in range(16) if rank not in (0, 9))),
    ],
)
def test_one_job_stays_whole_on_clocks_that_are_far_apart(store, tmp_path, job):
    write_text(simulate(replace(job, host_clock_offset_ns=25 * SECOND)), tmp_path / "job")
    assert store.open_run(ingest(store, tmp_path / "job").run).ranks == list(job.captured_ranks)


def planted_rank(rank, ends_ms, offset_ms=0, first_step=1):
    """Three all-reduces of 1 ms in each of two steps."""
    ops = [
        span(offset_ms + end - 1, offset_ms + end, name=f"op{n}", op_type="allReduce", group_key="1234", step=step)
        for n, (end, step) in enumerate(zip(ends_ms, [first_step] * 3 + [first_step + 1] * 3, strict=True))
    ]
    kernels = [
        span(offset_ms + end - 5, offset_ms + end - 1, name="k", step=op["step"])
        for end, op in zip(ends_ms, ops, strict=True)
    ]
    tables = {"comm_ops": ops, "kernels": kernels, "groups": [group("1234", [0, 1], rank)]}
    return tables | {"ranks": [{"marks_steps": True}]}


ENDS_MS = [10, 25, 31, 110, 127, 135]


@pytest.mark.parametrize(
    ("other", "run_count"),
    [
        pytest.param({"ends_ms": ENDS_MS, "offset_ms": 40_000}, 1, id="a clock that is 40 s off"),
        pytest.param({"ends_ms": ENDS_MS, "offset_ms": 3, "first_step": 0}, 1, id="steps numbered from its own start"),
        pytest.param({"ends_ms": [10, 25, 31, 114, 131, 139]}, 2, id="another job at the same time"),
        pytest.param({"ends_ms": [10, 25.5, 31, 110.7, 127, 135.4], "offset_ms": 40_000}, 2, id="a second attempt"),
    ],
)
def test_ranks_share_a_run_only_if_their_collectives_fit(store, other, run_count):
    captures = {0: planted_rank(0, ENDS_MS), 1: planted_rank(1, **other)}
    assert len(store_planted(store, captures, "path:node:/job")) == run_count


def series(side, *spans_us):
    times = [time for each in spans_us for time in each]
    return {"side": side, "is_certain": True, "steps": [[1, len(spans_us), times]]}


@pytest.mark.parametrize(("reply_end_us", "verdict"), [(9_100, Verdict.POSSIBLE), (5_000, Verdict.CONTRADICTED)])
def test_a_send_may_end_early_but_no_message_arrives_before_it_is_sent(reply_end_us, verdict):
    first = {"0>1": series(Side.SEND, (0, 10)), "1>0": series(Side.RECEIVE, (20, reply_end_us))}
    second = {"0>1": series(Side.RECEIVE, (900, 1_000)), "1>0": series(Side.SEND, (9_000, 9_010))}
    assert weigh_by_order(first, second, overlap=True, marks_steps=True).verdict is verdict
