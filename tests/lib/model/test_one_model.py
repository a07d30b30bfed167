"""The diagnosis, the rules, the calculators and SQL say the same of one job."""

import pytest

from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import in_range
from npuscope.model.views import VIEWS, query_model
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_STAGE_IMBALANCE
from npuscope_advisor.advice import advise
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_simulator.job import GradientSync
from tests.support.planted import MS
from tests.support.tuner import ask

SMALL = {"steps": 2, "micro_batches": 1, "layers": 1, "counters_per_kernel": 0}


def found_by(run, *rules):
    advice = advise(run, AdviseRequest(select=rules))
    assert not [each for each in advice.skipped if "crashed" in each.reason]
    return [*advice.findings, *advice.minor_findings]


def test_all_count_the_waiting_that_the_vendor_does(shared_store, load, data):
    run = load(data / "rdma-2023")
    by_diagnosis = sum(
        (wait.shortest_ns + wait.longest_ns) / 2 * len(wait.waiting_ranks)
        for wait in ask(shared_store, run, "Diagnose").waits
    )
    (finding,) = found_by(run, "communication-wait")
    (by_sql,) = query_model(run, "SELECT sum(wait_ns)::BIGINT FROM op_waits")[0].to_pylist()
    assert [by_diagnosis, 2 * finding.figures["waiting_ns"], by_sql] == pytest.approx([232 * MS] * 3, rel=0.035)


def test_a_host_wins_no_more_than_its_device_idles(load, data):
    (finding,) = found_by(load(data / "kineto-8rank"), "host-bound")
    assert 0 < finding.recoverable_ns <= finding.figures["idle_ns"] + 1


def test_a_gap_between_iterations_is_a_lead_in_to_the_rules_too(load, data):
    run = load(data / "msprof-2023")
    (finding,) = found_by(run, "late-first-kernel", "host-stall")
    steps = in_range(run).derived(Steps)
    assert finding.rule == "late-first-kernel"
    assert finding.figures["idle_ns"] == pytest.approx(steps.mean(steps.lead_in_ns, run.ranks), rel=0.02)


def test_the_strategy_fails_the_stages_that_the_diagnosis_blames(shared_store, load, data):
    run = load(data / "pipeline-4rank")
    assert ask(shared_store, run, "Diagnose").causes[0].kind == CAUSE_KIND_STAGE_IMBALANCE
    (balance,) = (check for check in ask(shared_store, run, "GetParallelStrategy").checks if "stage" in check.name)
    assert (balance.exceeded, balance.value) == (True, pytest.approx(401 / 231 - 1, abs=0.01))


def test_the_evidence_for_missing_overlap_adds_up_to_its_figure(load, data):
    (finding,) = found_by(load(data / "pipeline-4rank"), "no-overlap")
    evidence_ns = sum(each.duration_ns for each in finding.evidence)
    assert evidence_ns == pytest.approx(finding.figures["transfer_ns"], rel=0.02)


@pytest.mark.parametrize("name", ["pipeline-4rank", "mindspore-pipeline", "text-steps"])
def test_each_view_has_the_columns_that_it_documents(load, data, name):
    run = load(data / name)
    for view in VIEWS:
        schema = query_model(run, f"FROM {view.name}").schema
        assert [(field.name, field.type) for field in schema] == [(each.name, each.type) for each in view.columns]


@pytest.mark.parametrize("level", [0, 1])
def test_a_slow_link_is_one_verdict_and_no_lack_of_overlap(shared_store, load, tmp_path, level):
    fault = Fault(FaultKind.SLOW_LINK, (2, 3), cost=0.4)
    write_text(simulate(Job(dp=8, tp=1, pp=1, level=level, uneven_ends=True, faults=(fault,), **SMALL)), tmp_path)
    run = load(tmp_path)
    assert ask(shared_store, run, "Diagnose").causes[0].ranks == [2, 3]
    assert not [finding for finding in found_by(run, "no-overlap") if finding.ranks == [2, 3]]
    if level:
        assert [link.ranks for link in ask(shared_store, run, "FindSlowLinks").slow_links] == [[2, 3]]
        links = ask(shared_store, run, "ListLinks").links
        assert {frozenset((link.rank, link.peer_rank)) for link in links if link.slow} == {frozenset((2, 3))}


@pytest.mark.parametrize("fused_dispatch", [False, True])
def test_the_exchanges_of_experts_get_no_advice_on_gradients(load, tmp_path, fused_dispatch):
    write_text(simulate(Job(dp=4, tp=1, pp=1, ep=4, fused_dispatch=fused_dispatch, **SMALL)), tmp_path)
    request = AdviseRequest(select=["no-overlap"], thresholds={"no-overlap.step_ratio": 0.01})
    advice = advise(load(tmp_path), request)
    (finding,) = (each for each in (*advice.findings, *advice.minor_findings) if each.variant == "exchanges")
    assert "gradient" not in " ".join(finding.suggestions)
    assert {each.name for each in finding.evidence} <= {"alltoallv", "moeDispatch", "moeCombine"}


def test_a_matmul_that_is_fused_with_its_collective_needs_no_overlap(load, tmp_path):
    job = Job(dp=1, tp=4, pp=1, fused_matmuls=True, gradient_sync=GradientSync.BLOCKING, **SMALL)
    write_text(simulate(job), tmp_path)
    assert found_by(load(tmp_path), "no-overlap", "tensor-parallel-traffic") == []
