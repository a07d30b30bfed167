"""The rules on how a job is split, against simulated jobs and real captures."""

from dataclasses import replace

import pytest

from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope_advisor.advice import advise
from npuscope_simulator import Fault, FaultKind, Job, PipelineStyle, simulate, write_text
from tests.support.planted import MS

PIPELINE = Job(dp=1, tp=1, pp=4, steps=2, micro_batches=2, layers=1, level=0, counters_per_kernel=0)


def advice(run, rule):
    response = advise(run, AdviseRequest(select=[rule]))
    assert not response.skipped
    return [*response.findings, *response.minor_findings]


@pytest.fixture
def bubble_of(load, tmp_path):
    def find(job, keeps_metadata=True):
        for capture in write_text(simulate(job), tmp_path).values():
            if not keeps_metadata:
                (capture / "profiler_metadata.json").unlink()
        (finding,) = advice(load(tmp_path), "pipeline-bubble")
        return finding

    return find


def step_ns(job, **changes):
    return simulate(replace(job, **changes)).mean_step_ns


def one_pass_ns(job):
    """What one more micro-batch adds to a stage that has no others to wait for."""
    return step_ns(job, pp=1, micro_batches=2, uncaptured=()) - step_ns(job, pp=1, micro_batches=1, uncaptured=())


@pytest.mark.parametrize("style", PipelineStyle)
@pytest.mark.parametrize(("stages", "micro_batches"), [(4, 2), (2, 1), (2, 4), (3, 7)])
def test_the_bubble_is_one_pass_of_each_other_stage(bubble_of, style, stages, micro_batches):
    job = replace(PIPELINE, pp=stages, micro_batches=micro_batches, pipeline_style=style)
    finding = bubble_of(job)
    assert (finding.figures["stage_count"], finding.figures["micro_batch_count"]) == (stages, micro_batches)
    assert finding.recoverable_ns == pytest.approx((stages - 1) * one_pass_ns(job), rel=0.05)


def test_more_micro_batches_win_what_the_finding_says(bubble_of):
    job = replace(PIPELINE, layers=2)
    figures = bubble_of(job).figures
    assert figures["bubble_ratio"] == pytest.approx(3 / 5, abs=0.06)
    more = int(figures["more_count"])
    same_samples_ns = step_ns(job, micro_batches=more) * job.micro_batches / more
    assert figures["more_gain_ns"] == pytest.approx(step_ns(job) - same_samples_ns, rel=0.1)


@pytest.mark.parametrize(
    ("changes", "keeps_metadata", "iterations"),
    [
        ({"uncaptured": (0, 2)}, True, 1),
        ({"step_markers": False}, True, PIPELINE.steps),
        ({"dp": 2, "level": 1}, False, 1),
        ({"dp": 3, "faults": (Fault(FaultKind.SLOW_COMPUTE, (4,), strength=0.5),)}, True, 1),
    ],
    ids=["stages missing", "no step markers", "no layout", "a straggler"],
)
def test_the_bubble_is_the_same_in_a_flawed_capture(bubble_of, changes, keeps_metadata, iterations):
    finding = bubble_of(replace(PIPELINE, **changes), keeps_metadata)
    assert finding.figures["micro_batch_count"] == 2
    assert finding.recoverable_ns == pytest.approx(iterations * 3 * one_pass_ns(PIPELINE), rel=0.06)


def test_a_heavy_stage_is_no_part_of_the_bubble(bubble_of):
    job = replace(PIPELINE, faults=(Fault(FaultKind.STAGE_IMBALANCE, (3,), 0.3),))
    assert bubble_of(job).recoverable_ns == pytest.approx(3 * one_pass_ns(PIPELINE), rel=0.05)


def test_a_real_pipeline_of_two_micro_batches_loses_a_pass_of_its_lighter_stage(load, data):
    (finding,) = advice(load(data / "pipeline-4rank"), "pipeline-bubble")
    assert finding.figures["micro_batch_count"] == 2
    # On rank 2, the first receive waits 71 ms and the all-reduce of the embedding 121 ms.
    assert finding.recoverable_ns == pytest.approx((71 + 121) * MS, rel=0.2)


def test_a_step_trace_alone_shows_uneven_stages(load, data):
    (finding,) = advice(load(data / "mindspore-pipeline"), "uneven-stages")
    assert list(finding.ranks) == [2, 3]
    assert "computes 117 ms a step, and the lightest stage 4.5" in finding.summary
    assert finding.recoverable_ns == pytest.approx((117 - 4.6) / 2 * MS, rel=0.01)


def test_unaligned_transfers_that_are_as_quick_as_another_ranks_aligned_ones_are_no_finding(load, data):
    assert advice(load(data / "msprof-2023"), "unaligned-transfers") == []
