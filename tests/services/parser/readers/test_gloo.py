"""Traces of a real gloo job on CPUs. Its four ranks share a few cores, so the planted faults dwarf that noise."""

import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_DATALOADER, CAUSE_KIND_WORKLOAD_IMBALANCE
from tests.support.exports import MS, breakdown, problems, rows
from tests.support.requirements import missing
from tests.support.tuner import ask

STYLES = pytest.mark.parametrize("style", ["ddp", "plain"])
SLEEP_NS = 200 * MS


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    if not find_spec("torch"):
        missing("PyTorch is not installed: run make torch")
    folder = tmp_path_factory.mktemp("gloo")
    command = [sys.executable, "-m", "tests.support.gloo_job", folder]
    subprocess.run(command, cwd=Path(__file__).parents[4], check=True, timeout=240)
    return folder


@pytest.fixture
def causes(traces, load, shared_store):
    return lambda window: ask(shared_store, load(traces / window), "Diagnose").causes


# DDP broadcasts its rebuilt buckets once, in its second step.
@pytest.mark.parametrize(
    ("style", "counts"), [("ddp", {"allReduce": 4, "broadcast": 2}), ("plain", {"allGather": 4, "allReduce": 8})]
)
def test_every_collective_is_matched_on_all_four_ranks(traces, load, style, counts):
    run = load(traces / f"{style}-healthy")
    matched = run.rows("SELECT any_value(op_type), count(DISTINCT rank) FROM comm_ops GROUP BY group_key, name")
    assert sorted(map(tuple, matched)) == [(kind, 4) for kind, count in counts.items() for _ in range(count)]
    assert (run.steps, run.problems) == ([1, 2, 3, 4], [])
    assert rows(run, "kernels", "count(*)", "input_shapes = '384,384;384,384'") == [(4 * 4,)]


@STYLES
def test_a_rank_that_sleeps_in_its_dataset_is_named(causes, style):
    first = causes(f"{style}-sleeps")[0]
    assert (first.kind, first.ranks) == (CAUSE_KIND_DATALOADER, [2])
    assert first.recoverable_ns == pytest.approx(SLEEP_NS, rel=0.4)


@STYLES
def test_a_rank_that_computes_more_is_named(causes, style):
    first = causes(f"{style}-computes")[0]
    assert (first.kind, first.ranks) == (CAUSE_KIND_WORKLOAD_IMBALANCE, [1])


@STYLES
def test_a_healthy_job_has_no_cause_beyond_the_schedulers_noise(causes, style):
    assert [cause for cause in causes(f"{style}-healthy") if cause.recoverable_ns > SLEEP_NS / 4] == []


def span(name, start_us, end_us, category="cpu_op", thread=1):
    return {"ph": "X", "cat": category, "name": name, "tid": thread, "ts": start_us, "dur": end_us - start_us}


def write_step(folder, **job):
    """A fetch, a linear layer, and a function of the user's that computes and then waits for an all-reduce."""
    events = [
        span("ProfilerStep#1", 0, 100, "user_annotation"),
        span("enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 0, 10, "user_annotation"),
        span("aten::stack", 2, 8),
        span("aten::linear", 10, 30),
        span("aten::addmm", 10, 29),
        span("ReduceFromRegion", 35, 90),
        span("aten::mul", 36, 40),
        span("c10d::allreduce_", 41, 43),
        span("gloo:all_reduce", 42, 89, "user_annotation", thread=2),
    ]
    header = {"distributedInfo": {"backend": "gloo", "rank": 0, "world_size": 4} | job}
    (path := folder / "a.json").write_text(json.dumps(header | {"traceEvents": events}))
    return path


def test_ops_that_fetch_wrap_or_wait_are_not_compute(tmp_path, load):
    run = load(write_step(tmp_path))
    assert rows(run, "kernels", "name") == [("aten::linear",), ("aten::mul",)]
    assert breakdown(run) == pytest.approx((0.024, 0.047, 0.008))


def test_the_group_is_not_guessed_where_there_are_several(tmp_path, load):
    run = load(write_step(tmp_path, pg_config=[{"pg_size": 4}, {"pg_size": 2}]))
    assert rows(run, "comm_ops", "group_key") == [(None,)]
    assert "not matched across ranks" in problems(run)["a.json"]


def test_the_host_of_a_gpu_job_is_not_its_device(tmp_path, load):
    assert breakdown(load(write_step(tmp_path, backend="nccl"))) == (None, None, None)
