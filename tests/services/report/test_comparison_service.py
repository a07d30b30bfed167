from itertools import accumulate, pairwise

import pytest

from npuscope.client import Client
from npuscope.errors import NotFoundError
from npuscope.v1.compare_pb2 import GetComparisonRequest, Selection
from npuscope_cli.serving.readers import advisor_side
from tests.support.planted import MS, at, group, plant, span

FETCH = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


@pytest.fixture(scope="module")
def job(shared_store):
    """Each step fetches data, runs a MatMul and a 10 ms Cast, and all-reduces for 10 ms. Returns the run's name."""

    def build(ranks=(0, 1), steps=(1, 2), *, size=None, fetch_ms=1, matmul_ms=79, level=1, without=()):
        size, period = size or len(ranks), fetch_ms + matmul_ms + 20
        starts = [(step, place * period) for place, step in enumerate(steps)]

        def kernel(name, step, start_ms, time_ms):
            facts = {"op_type": name, "input_shapes": "8,8"} if level else {}
            return span(start_ms, start_ms + time_ms, name=f"aclnn{name}", step=step, **facts)

        def tables(rank):
            return {
                "ranks": [{"world_size": size}],
                "groups": [group("123", list(range(size)), rank, "dp")],
                "steps": [{"step": n, "host_start_ns": at(t), "host_end_ns": at(t + period)} for n, t in starts],
                "host_spans": [span(t, t + fetch_ms, kind="op", thread=1, name=FETCH) for _, t in starts],
                "kernels": [
                    row
                    for n, t in starts
                    for row in (kernel("MatMul", n, t + fetch_ms, matmul_ms), kernel("Cast", n, t + period - 20, 10))
                ],
                "comm_ops": [
                    span(t + period - 10, t + period, name=f"hcom_allReduce__123_{n}_1", step=n) for n, t in starts
                ],
            }

        captures = {rank: {k: rows for k, rows in tables(rank).items() if k not in without} for rank in ranks}
        return plant(shared_store, captures).name

    return build


@pytest.fixture(scope="module")
def baseline(job):
    return job()


@pytest.fixture
def compare(shared_store):
    def call(before, after, ranks=(None, None)):
        request = GetComparisonRequest(
            baseline=Selection(run=before, rank=ranks[0]), candidate=Selection(run=after, rank=ranks[1])
        )
        return Client.in_process(advisor_side(shared_store)).comparison.GetComparison(request)

    return call


def in_ms(changes):
    return [(change.name, change.change_ns / MS) for change in changes]


def test_runs_with_other_steps_and_rank_counts_are_compared_per_step(job, baseline, compare):
    result = compare(baseline, job(ranks=range(3), steps=(50, 51, 52), matmul_ms=99))

    assert (result.step.baseline_ns, result.step.candidate_ns, result.step.change_ratio) == (100 * MS, 120 * MS, 0.2)
    assert in_ms(result.breakdown)[0] == ("computing", 20)
    assert in_ms(result.kernels) == [("MatMul", 20), ("Cast", 0)]
    assert (result.kernels[0].baseline_count, result.kernels[0].candidate_count) == (1, 1)
    assert [(item.name, item.detail, item.candidate_ns) for item in result.collectives] == [
        ("allReduce", "dp", 10 * MS)
    ]
    assert not result.doubts
    assert not result.ranks


def test_a_loader_that_slows_on_every_rank_lengthens_the_step(job, baseline, compare):
    result = compare(baseline, job(fetch_ms=51, matmul_ms=59))

    assert result.step.change_ns == 30 * MS
    assert in_ms(result.breakdown)[:2] == [("before_first_kernel", 50), ("computing", -20)]
    assert in_ms(result.ranks) == [("0", -20), ("1", -20)]
    loader = next(change for change in result.findings if change.name.startswith("slow-dataloader"))
    assert loader.candidate_ns == pytest.approx(51 * MS, rel=0.05)


def test_a_rule_that_could_not_run_has_not_been_fixed(job, compare):
    result = compare(job(fetch_ms=51), job(without=["host_spans"]))

    loader = next(change for change in result.findings if change.name.startswith("slow-dataloader"))
    assert not loader.HasField("candidate_ns")
    assert not loader.HasField("change_ns")


def test_kernels_match_by_name_against_level_0(job, baseline, compare):
    result = compare(baseline, job(level=0))

    assert in_ms(result.kernels) == [("aclnnCast", 0), ("aclnnMatMul", 0)]
    assert not result.kernel_shapes


def test_a_side_without_kernels_is_unknown_and_not_faster(job, baseline, compare):
    result = compare(baseline, job(without=["kernels"]))

    assert not result.kernels
    assert "kernels" in [check.name for check in result.skipped]
    assert not result.step.HasField("change_ns")
    assert result.doubts == ["The candidate has no step with a known length."]


def test_a_candidate_that_lost_a_rank_is_in_doubt(job, baseline, compare):
    partial = job(ranks=[0], size=2)

    assert compare(baseline, partial).doubts == ["The candidate lacks ranks that the baseline has: 1."]
    assert not compare(partial, baseline).doubts


def test_captures_without_steps_are_trusted_only_for_equal_work(shared_store, compare):
    def loop(count):
        return plant(shared_store, {0: {"kernels": [span(n, n + 1, name="Add") for n in range(count)]}}).name

    whole = loop(10)

    assert not compare(whole, loop(10)).doubts
    assert "step markers" in compare(whole, loop(5)).doubts[0]


def test_a_warm_up_step_in_the_baseline_does_not_hide_a_slowdown(shared_store, compare):
    def run(*lengths_ms):
        edges = pairwise(accumulate(lengths_ms, initial=0))
        steps = [{"step": n, "start_ns": at(start), "end_ns": at(end)} for n, (start, end) in enumerate(edges)]
        return plant(shared_store, {0: {"steps": steps}}).name

    warming = run(900, 100, 100)

    assert "warm-up" in compare(warming, run(150, 150, 150)).doubts[0]
    assert not compare(warming, run(100, 100, 100)).doubts


def test_nor_does_one_slow_fetch_before_a_step_of_the_baseline(shared_store, compare):
    def run(length_ms, *fetches_ms):
        starts = [sum(fetches_ms[: n + 1]) + n * length_ms for n in range(len(fetches_ms))]
        steps = [
            {"step": n, "start_ns": at(ms), "end_ns": at(ms + length_ms), "preparing_ns": fetches_ms[n] * MS}
            for n, ms in enumerate(starts)
        ]
        return plant(shared_store, {0: {"steps": steps}}).name

    # Both have a mean step of 121 ms, and their usual steps take 101 and 121 ms.
    stalling = run(100, 1, 1, 101, 1, 1)
    assert "warm-up" in compare(stalling, run(120, 1, 1, 1, 1, 1)).doubts[0]
    assert "warm-up" in compare(stalling, run(100, 21, 21, 21, 21, 21)).doubts[0]
    assert not compare(stalling, run(100, 1, 1, 1, 1, 1)).doubts


def test_two_pipeline_stages_differ_by_the_output_head(data, load, compare):
    run = load(data / "pipeline-4rank").name
    result = compare(run, run, ranks=(0, 2))

    assert result.breakdown[0].name == "computing"
    assert result.breakdown[0].change_ns == pytest.approx((400.448 - 231.290) * MS, rel=1e-4)
    head_ns = sum(change.change_ns for change in result.kernel_shapes if "151936" in change.detail)
    assert head_ns == pytest.approx(160 * MS, rel=0.05)


def test_captures_that_both_lack_their_traces_can_be_judged(data, load, compare):
    run = load(data / "pipeline-4rank").name

    assert not compare(run, run).doubts


def test_a_rank_that_was_not_captured_is_named(baseline, compare):
    with pytest.raises(NotFoundError, match="no capture of rank 7; it has ranks 0 and 1"):
        compare(baseline, baseline, ranks=(0, 7))
