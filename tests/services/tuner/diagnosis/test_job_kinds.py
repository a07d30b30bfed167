"""MoE, FSDP and serving jobs, and flawed captures of them. The truth is the same job simulated without its fault."""

from dataclasses import replace

import pytest

from npuscope.model.job import job_of
from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_simulator.job import Framework
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.scoring import score_run

TRAINING = Job(dp=4, tp=1, pp=1, steps=3, micro_batches=1, layers=2, counters_per_kernel=0, device_spread=0.02)
FSDP = replace(TRAINING, framework=Framework.FSDP, layers=3)
MOE = replace(TRAINING, ep=4, layers=1)
SERVING = replace(TRAINING, framework=Framework.VLLM, dp=1, tp=4, steps=8, sequence_length=1024, step_markers=False)
SERVED_MOE = replace(SERVING, dp=4, tp=1, ep=4, fused_dispatch=True, graph=True)
HALF_AS_SLOW_AGAIN = Fault(FaultKind.SLOW_COMPUTE, (2,), strength=0.5)
SLOW_CPU = Fault(FaultKind.SLOW_CPU, (2,), cost=0.3)
HOT_EXPERT = Fault(FaultKind.HOT_EXPERT, (2,), strength=1)

CASES = {
    "a slow device behind fused dispatch and combine": (SERVED_MOE, HALF_AS_SLOW_AGAIN),
    "a slow device behind fused matmuls": (replace(TRAINING, dp=2, tp=2, fused_matmuls=True), HALF_AS_SLOW_AGAIN),
    "a capture that starts a step late": (replace(TRAINING, late_starts=(2, 3)), HALF_AS_SLOW_AGAIN),
    "the same without step markers": (replace(SERVING, graph=True, late_starts=(2, 3)), HALF_AS_SLOW_AGAIN),
    "drifting clocks": (replace(TRAINING, dp=8, tp=2, layers=1, clock_drift_ppm=100), HALF_AS_SLOW_AGAIN),
    "a device that is slow in one step": (replace(TRAINING, token_spread=0.03), replace(HALF_AS_SLOW_AGAIN, period=3)),
    "a hot expert at Level0": (replace(MOE, level=0), HOT_EXPERT),
    "a hot expert with its larger transfers": (MOE, HOT_EXPERT),
    "a slow CPU under FSDP": (FSDP, SLOW_CPU),
    "a slow CPU in launch-bound decode": (SERVING, SLOW_CPU),
    "a pause in launch-bound decode": (SERVING, Fault(FaultKind.GC, (2,), cost=0.3)),
    "a slow link at Level0": (replace(FSDP, level=0, uneven_ends=True), Fault(FaultKind.SLOW_LINK, (1, 2), cost=0.6)),
}


@pytest.mark.parametrize(("job", "fault"), CASES.values(), ids=CASES)
def test_the_fault_alone_is_named_and_priced(run_of, job, fault):
    job = replace(job, faults=(fault,))
    score = score_run(job, run_of(job))
    assert score.found == list(score.planted.items())
    assert max(score.price_errors.values()) < 0.25


def test_a_profiler_that_stops_late_is_no_uneven_work(run_of):
    diagnosis = diagnose(run_of(replace(SERVING, late_stops=(1,))))
    assert not diagnosis.causes
    assert "different windows" in diagnosis.summary


@pytest.mark.parametrize("has_traces", [True, False])
def test_the_host_that_lags_by_chance_in_launch_bound_decode_is_not_blamed(load, tmp_path, has_traces):
    write_text(simulate(replace(SERVING, runs_ahead=True, outlier_share=0.01)), tmp_path / "job")
    for trace in () if has_traces else list(tmp_path.rglob("trace_view.json")):
        trace.unlink()
    assert not diagnose(load(tmp_path / "job")).causes


def test_a_slow_device_is_reported_while_launches_hide_it(run_of):
    job = replace(
        SERVING, requests=8, hidden_size=4096, runs_ahead=True, faults=(replace(HALF_AS_SLOW_AGAIN, strength=0.3),)
    )
    diagnosis = diagnose(run_of(job))
    (cause,) = diagnosis.causes
    assert cause.ranks == [2]
    assert cause.recoverable_ns < 0.035 * diagnosis.replay.measured_step_ns
    assert "faulty" in cause.evidence[-1]


@pytest.mark.parametrize(
    ("kind", "cause_kind"), [(FaultKind.SLOW_NETWORK, "SLOW_LINK"), (FaultKind.SLOW_CPU, "HOST")], ids=str
)
def test_a_fault_of_a_whole_host_is_one_cause_that_names_it(run_of, kind, cause_kind):
    host = tuple(range(8, 16))
    job = replace(FSDP, dp=32 if kind is FaultKind.SLOW_NETWORK else 16, steps=2, layers=2)
    job = replace(job, faults=(Fault(kind, host, cost=0.3),))
    run = run_of(job)
    score = score_run(job, run)
    assert score.found == [(cause_kind, list(host))]
    assert score.price_errors[cause_kind] < 0.25
    assert "All of them are on host" in diagnose(run).summary


def test_drift_is_taken_out_of_the_clocks(run_of):
    run = run_of(replace(TRAINING, dp=8, tp=2, layers=1, clock_drift_ppm=100))
    job = job_of(run)
    assert abs(job.instances.clocks.drift).max() * job.duration > 20_000
    for instance in range(job.instances.count):
        ends = job.instances.end[job.instances.instance == instance]
        assert ends.max() - ends.min() < 5_000
