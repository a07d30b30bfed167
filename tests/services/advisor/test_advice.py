import re
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from npuscope.errors import InvalidInputError
from npuscope.v1.advisor_pb2 import SEVERITY_HIGH, AdviseRequest
from npuscope.v1.run_pb2 import LANGUAGE_ZH
from npuscope_advisor.advice import advise
from npuscope_advisor.framework.catalog import catalog
from npuscope_advisor.framework.locations import user_frame
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from tests.support.advice import api, call, findings, gain_ms, kernel, step
from tests.support.planted import MS, plant, span

FETCH = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"


def rank(fetch_ms, compute_ms, world_size=2):
    """It fetches, computes, and then waits in an all-reduce that ends at 100 ms."""
    arrival = 1 + fetch_ms + compute_ms
    return step(
        call(1, 1 + fetch_ms, FETCH),
        kernels=[kernel(0, 1), kernel(1 + fetch_ms, arrival)],
        comm_ops=[span(arrival, 100, name="hcom_allReduce__1_0_1")],
        ranks=[{"world_size": world_size}],
    )


@pytest.mark.parametrize(
    ("ranks", "expected_ms"),
    [
        pytest.param([rank(30, 60), rank(30, 60)], 30, id="all ranks have it"),
        pytest.param([rank(30, 60), rank(0, 60)], 30, id="the slowest rank has it"),
        pytest.param([rank(30, 60), rank(0, 80)], 10, id="another rank is nearly as slow"),
        pytest.param([rank(30, 40), rank(0, 90)], 0, id="the rank waits for another anyway"),
        pytest.param([rank(30, 10, 4), rank(0, 10, 4)], 0, id="all wait for a rank that was not captured"),
        pytest.param([rank(30, 10, 4), rank(30, 10, 4)], 30, id="that rank runs the same code"),
    ],
)
def test_time_that_a_rank_would_spend_waiting_is_not_won_back(shared_store, ranks, expected_ms):
    (finding,) = findings(shared_store, "slow-dataloader", *ranks)
    assert gain_ms(finding) == expected_ms
    assert ("waiting for other ranks" in finding.summary) == (expected_ms < 30)


@pytest.mark.parametrize(("uncaptured", "is_bound"), [((), False), ((0,), True)])
def test_a_stall_in_a_pipeline_that_cannot_be_replayed_is_an_upper_bound(load, tmp_path, uncaptured, is_bound):
    job = Job(dp=2, tp=1, pp=2, steps=2, layers=1, faults=(Fault(FaultKind.GC, (3,)),), uncaptured=uncaptured)
    write_text(simulate(job), tmp_path / "job")
    (finding,) = advise(load(tmp_path / "job"), AdviseRequest(select=["gc-pauses"])).findings
    assert ("upper bound" in finding.summary) == is_bound


def test_a_gain_above_the_mean_saving_is_explained(shared_store):
    (finding,) = findings(shared_store, "slow-dataloader", rank(60, 30), rank(12, 30))
    # Once both are fixed, they arrive at 31 ms instead of 91 and 43.
    assert gain_ms(finding) == 60
    assert "36 ms a step on average but the job 60 ms" in finding.summary


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 90), st.integers(1, 900)), min_size=1, max_size=4))
def test_no_estimate_exceeds_the_step(shared_store, calls):
    names = [FETCH, "Optimizer.step#SGD.step", "AscendCL@aclrtFree", "AscendCL@aclrtSynchronizeStream"]
    spans = [call(start, start + ms, name, "api") for name in names for start, ms in calls]
    response = advise(plant(shared_store, {0: step(*spans, kernels=[kernel(990, 1000)] * 3, length=1000)}))
    gains = [finding.recoverable_ns for finding in response.findings]
    assert gains == sorted(gains, reverse=True)
    assert 0 < gains[0] <= 1000 * MS
    assert not [skipped for skipped in response.skipped if "crashed" in skipped.reason]


def test_a_rule_names_the_ranks_it_cannot_check_and_the_option_that_helps(shared_store):
    run = plant(shared_store, {0: step(), 1: {"kernels": [kernel(0, 100, step=1)]}})
    skipped = {entry.name: entry for entry in advise(run).skipped}
    assert list(skipped["slow-dataloader"].ranks) == [1]
    assert "ProfilerActivity.CPU" in skipped["slow-dataloader"].reason
    assert list(skipped["memory-headroom"].ranks) == []
    assert "profile_memory=True" in skipped["memory-headroom"].reason


def test_a_cost_under_one_percent_is_folded_away(shared_store):
    run = plant(shared_store, {0: step(api(10, 15, "aclrtFree"), idle=[(10, 10.9)])})
    response = advise(run, AdviseRequest(select=["memory"]))
    assert (list(response.findings), [gain_ms(finding) for finding in response.minor_findings]) == ([], [0.9])


def test_a_rules_own_name_outweighs_its_topic():
    def chosen(select, ignore):
        return {entry.name for entry in catalog().choose(select, ignore).entries}

    assert chosen(["gc-pauses"], ["stalls"]) == {"gc-pauses"}
    assert chosen(["stalls"], ["gc-pauses"]) == chosen(["stalls"], []) - {"gc-pauses"}


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (AdviseRequest(ignore=["slow-dataloder"]), "'slow-dataloder'; did you mean slow-dataloader"),
        (AdviseRequest(thresholds={"slow-dataloader.slow_fech_ms": 1}), "'slow_fech_ms'; did you mean slow_fetch_ms"),
        (AdviseRequest(thresholds={"nothing.step_ratio": 1}), "'nothing'"),
        (AdviseRequest(thresholds={"host-bound.step_ratio": 10}), "must be from 0 to 1"),
        (AdviseRequest(thresholds={"gc-pauses.pause_ms": float("nan")}), "gc-pauses.pause_ms must be"),
    ],
)
def test_a_mistake_in_a_request_is_named(shared_store, request_, message):
    with pytest.raises(InvalidInputError, match=message):
        advise(plant(shared_store, {0: step()}), request_)


def test_chinese_text_has_all_that_english_has():
    def fields(texts):
        return {key: {part[1] for part in string.Formatter().parse(text)} - {None} for key, text in texts.items()}

    for entry in catalog().entries:
        english, chinese = entry.texts["en"], entry.texts["zh"]
        assert fields(chinese.summaries) == fields(english.summaries), entry.name
        assert list(chinese.suggestions) == list(english.suggestions), entry.name
        assert list(chinese.thresholds) == list(english.thresholds) == list(entry.thresholds), entry.name


def test_the_users_frame_is_the_innermost_outside_libraries():
    stack = "/env/lib/python3.9/site-packages/torch/_ops.py(692): __call__;/job/a (1).py(7): loss;/job/main.py(3): run"
    assert user_frame(stack) == "/job/a (1).py:7 in loss"


@pytest.mark.parametrize(("dp", "kind"), [(1, None), (2, None), (2, FaultKind.SLOW_COMPUTE)])
def test_a_healthy_job_raises_nothing_even_beside_a_straggler(load, tmp_path, dp, kind):
    write_text(
        simulate(Job(dp=dp, tp=4 // dp, pp=1, steps=2, faults=(Fault(kind, (1,)),) if kind else ())), tmp_path / "job"
    )
    assert [finding.rule for finding in advise(load(tmp_path / "job")).findings] == []


@pytest.mark.parametrize(("kind", "rule"), [(FaultKind.DATALOADER, "slow-dataloader"), (FaultKind.GC, "gc-pauses")])
def test_the_estimate_matches_a_planted_faults_true_cost(load, tmp_path, kind, rule):
    timeline = simulate(Job(dp=2, tp=1, pp=2, steps=2, faults=(Fault(kind, (1,)),)))
    write_text(timeline, tmp_path / "job")
    finding = advise(load(tmp_path / "job")).findings[0]
    assert (finding.rule, list(finding.ranks), finding.severity) == (rule, [1], SEVERITY_HIGH)
    assert finding.recoverable_ns == pytest.approx(timeline.mean_step_ns - timeline.healthy_step_ns, rel=0.15)


def test_the_blocking_read_of_text_level2_is_a_symptom(load, data):
    found = {(finding.rule, finding.variant): finding for finding in advise(load(data / "text-level2")).findings}
    item = found["blocking-calls", "symptom"]
    assert (item.symptom, item.recoverable_ns, item.evidence[0].name) == (True, 0, "aten::item")
    assert item.figures["blocked_ns"] == pytest.approx(86 * MS, rel=0.01)
    assert item.evidence[0].location.endswith("imagenet_script/main.py:485 in __str__")
    assert next(iter(found)) == ("host-bound", "default")
    # Of the export's 25.033 ms of free time, 4.1 ms lie before kernels that the second thread had launched already.
    assert found["host-bound", "default"].recoverable_ns == pytest.approx((25.033 - 4.1) * MS, rel=0.01)


def test_the_pipeline_has_wide_kernels_and_no_overlap_but_sound_memory_and_links(load, data):
    response = advise(load(data / "pipeline-4rank"))
    found = {finding.rule: finding for finding in (*response.minor_findings, *response.findings)}
    assert "151,936" in found["hot-kernels"].summary
    assert found["hot-kernels"].figures["vector_ns"] == pytest.approx(116 * MS, rel=0.01)
    assert found["no-overlap"].summary.startswith("No communication overlaps compute.")
    topics = {entry.name: entry.topic for entry in catalog().entries}
    assert [rule for rule in found if topics[rule] in ("memory", "communication")] == ["no-overlap"]


def test_gpu_traces_get_no_ascend_advice(load, data):
    slow, healthy = (advise(load(data / "kineto-dataloader" / name)) for name in ("slow", "healthy"))
    assert slow.findings[0].figures["worst_ns"] == pytest.approx(73.4 * MS, rel=0.01)
    assert "slow-dataloader" not in [finding.rule for finding in healthy.findings]
    assert not re.search(
        "npu|NPU|ASCEND|HCCL|CANN|TASK_QUEUE", f"{slow.findings}{healthy.findings}".replace("input", "")
    )


def test_chinese_findings_have_the_same_figures(load, data):
    run = load(data / "text-level2")
    for english, chinese in zip(
        advise(run).findings, advise(run, AdviseRequest(language=LANGUAGE_ZH)).findings, strict=True
    ):
        assert (chinese.rule, chinese.figures) == (english.rule, english.figures)
        assert not chinese.summary.isascii()
