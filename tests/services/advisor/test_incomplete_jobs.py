"""Findings on jobs that lack a file, a step or a group's role."""

import shutil
from dataclasses import replace

import pytest

from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.advice import advise
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_simulator.job import GradientSync
from tests.support.advice import step
from tests.support.exports import OUTPUT, rewrite_json
from tests.support.planted import MS, at, plant

FLAT = Job(dp=4, tp=1, pp=1, steps=2, micro_batches=2, layers=1, gradient_sync=GradientSync.BLOCKING)
SLOW_RANK_1 = Fault(FaultKind.SLOW_COMPUTE, (1,), 0.4)


@pytest.fixture
def captures_of(tmp_path):
    return lambda job, name="job": write_text(simulate(job), tmp_path / name)


@pytest.fixture
def advice(load, tmp_path):
    def ask(rule):
        response = advise(load(tmp_path / "job"), AdviseRequest(select=[rule]))
        return [*response.findings, *response.minor_findings], response.skipped

    return ask


def cut_short(captures_of, job, rank):
    whole = captures_of(job)[rank]
    shutil.rmtree(whole)
    captures_of(replace(job, steps=1), "short")[rank].rename(whole)


def test_a_straggler_that_the_rule_cannot_check_still_limits_the_gain(captures_of, advice):
    captures = captures_of(replace(FLAT, faults=(SLOW_RANK_1, Fault(FaultKind.DATALOADER, (3,), 0.2))))
    (captures[1] / OUTPUT / "trace_view.json").unlink()
    (finding,), _ = advice("slow-dataloader")
    assert (finding.ranks, finding.recoverable_ns < 2 * MS) == ([3], True)


def test_an_unchecked_rank_saves_what_its_stage_does(data, load):
    # Ranks 2 and 3 are the heavy stage, and only rank 2 has its kernels.
    (wide,) = advise(load(data / "pipeline-4rank"), AdviseRequest(select=["hot-kernels"])).findings
    assert wide.recoverable_ns == pytest.approx(wide.figures["vector_ns"] / 2, rel=0.01)


def test_a_gain_is_the_mean_of_the_steps_that_its_rank_has(captures_of, advice):
    job = replace(FLAT, faults=(Fault(FaultKind.GC, (1,)),))
    cut_short(captures_of, job, 1)
    (finding,), _ = advice("gc-pauses")
    assert finding.recoverable_ns == pytest.approx(0.2 * simulate(FLAT).mean_step_ns, rel=0.1)


@pytest.mark.parametrize("lost", ["ops", "a step"])
def test_waiting_for_a_rank_whose_ops_are_lost_is_no_transfer_time(captures_of, advice, lost):
    job = replace(FLAT, level=0, faults=(SLOW_RANK_1,))
    if lost == "ops":
        output = captures_of(job)[1] / OUTPUT
        for name in ("trace_view.json", "kernel_details.csv"):
            (output / name).unlink()
    else:
        cut_short(captures_of, job, 1)
    found, (skipped,) = advice("no-overlap")
    assert (found, "transfer times" in skipped.reason) == ([], True)


def test_a_tensor_parallel_group_is_known_from_the_stated_sizes(captures_of, advice):
    for capture in captures_of(replace(FLAT, dp=1, tp=8, hidden_size=4096)).values():
        rewrite_json(capture / "profiler_metadata.json", lambda metadata: metadata | {"parallel_group_info": {}})
    assert advice("no-overlap") == ([], [])


def test_a_slow_link_is_not_put_down_to_small_messages(captures_of, advice):
    captures_of(replace(FLAT, dp=8, hidden_size=2048, faults=(Fault(FaultKind.SLOW_LINK, (0, 1), 0.3),)))
    assert advice("small-messages") == ([], [])


def test_level0_says_that_blocking_calls_are_checked_only_in_part(data, load):
    response = advise(load(data / "text-level0"), AdviseRequest(select=["blocking-calls"]))
    assert [finding.variant for finding in response.findings] == ["symptom"]
    assert response.skipped[0].reason.startswith("Part of it needs the host's calls to the runtime")


def test_a_trace_alone_cannot_show_runs_of_vector_kernels(data, load):
    run = load(data / "text-level2/rank0_ascend_pt" / OUTPUT / "trace_view.json")
    assert [each.name for each in advise(run, AdviseRequest(select=["fusible-kernels"])).skipped] == ["fusible-kernels"]


def test_records_of_the_whole_process_say_nothing_of_the_allocator(shared_store):
    memory = [{"time_ns": at(5), "component": "APP", "allocated_bytes": 0, "reserved_bytes": 2**35}]
    response = advise(plant(shared_store, {0: step(memory=memory)}), AdviseRequest(select=["memory-fragmentation"]))
    assert "allocator" in response.skipped[0].reason
