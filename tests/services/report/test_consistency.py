"""A report's figures agree with each other, whatever the job."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean

import pytest

from benchmarks.rule_prices import FAULTS, faulty_job, judge
from npuscope.client import Client
from npuscope.v1.compare_pb2 import GetComparisonRequest, Selection
from npuscope.wording import milliseconds
from npuscope_simulator import Fault, FaultKind, Job, random_job, simulate, write_text
from tests.support.command_line import command


@pytest.fixture(scope="module")
def client(shared_store):
    with Client.open(shared_store.settings.data_dir) as opened:
        yield opened


def assert_consistent(client, run):
    report = client.report(run.name)
    assert not [each for each in report.skipped if "crashed" in each.reason]
    assert_steps_agree(report)
    assert_gains_agree(report)
    both = Selection(run=run.name)
    comparison = client.comparison.GetComparison(GetComparisonRequest(baseline=both, candidate=both))
    assert comparison.step.baseline_ns == pytest.approx(report.step_ns, abs=1)
    return report


def assert_steps_agree(report):
    by_rank = defaultdict(list)
    for step in report.steps:
        by_rank[step.rank].append(step)
        assert step.computing_ns + step.exposed_communication_ns + step.idle_ns == step.length_ns
        assert step.lead_in_ns <= step.idle_ns
    assert report.step_ns == pytest.approx(max(fmean(s.length_ns for s in own) for own in by_rank.values()), abs=1)
    assert report.replay.measured_step_ns == pytest.approx(report.step_ns, rel=0.06)
    for wait in report.waits:
        assert wait.shortest_ns <= wait.longest_ns <= report.step_ns


def assert_gains_agree(report):
    for listed in (report.causes, report.findings):
        gains = [each.recoverable_ns for each in listed]
        assert gains == sorted(gains, reverse=True)
        assert all(0 <= gain <= report.step_ns for gain in gains)
    for finding in (*report.findings, *report.minor_findings):
        assert finding.recoverable_ns <= finding.cost_ns
        repeated = [c for c in report.causes if c.kind in finding.cause_kinds and set(finding.ranks) <= set(c.ranks)]
        assert finding.HasField("cause_index") or not repeated
        if finding.HasField("cause_index"):
            cause = report.causes[finding.cause_index]
            assert finding.recoverable_ns <= cause.recoverable_ns
            assert finding.summary in cause.evidence
    if report.steps[0].step:
        assert all(milliseconds(report.step_ns) in cause.summary for cause in report.causes)


@pytest.mark.parametrize("seed", range(4))
def test_a_random_jobs_figures_agree(client, load, tmp_path, seed):
    write_text(simulate(replace(random_job(seed, max_ranks=8), steps=2, layers=1)), tmp_path)
    assert_consistent(client, load(tmp_path))


@pytest.mark.parametrize("name", ["text-level2", "pipeline-4rank", "kineto-8rank", "msprof-2023"])
def test_a_real_jobs_figures_agree(client, load, data, name):
    assert_consistent(client, load(data / name))


def test_one_fault_has_one_price(shared_store, client, load, tmp_path):
    timeline = simulate(Job(dp=2, tp=2, pp=4, layers=1, counters_per_kernel=0, faults=(Fault(FaultKind.GC, (13,)),)))
    write_text(timeline, tmp_path)
    run = load(tmp_path)
    report = assert_consistent(client, run)
    (cause,), (finding,) = report.causes, [each for each in report.findings if each.rule == "gc-pauses"]
    true_ns = timeline.mean_step_ns - timeline.healthy_step_ns
    assert [cause.recoverable_ns, finding.recoverable_ns] == pytest.approx([true_ns] * 2, rel=0.02)
    assert finding.cost_ns > 1.5 * true_ns
    assert "gc-pauses" not in command(shared_store.settings.data_dir, "report", "--run", run.name).stdout


@pytest.mark.parametrize(("seed", "fault"), list(enumerate(FAULTS)))
def test_the_rules_price_a_planted_fault(shared_store, tmp_path, seed, fault):
    assert judge(faulty_job(seed, fault), FAULTS[fault][2], shared_store, tmp_path) == pytest.approx(1, abs=0.25)
