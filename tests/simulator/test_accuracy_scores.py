"""The accuracy benchmark must fail the verdicts that deserve it."""

import pytest

from benchmarks.accuracy import ALL_CLEAR, JOBS, score
from npuscope.v1 import diagnosis_pb2 as api
from npuscope_simulator import Fault, FaultKind, Job, simulate

# The fault adds a quarter to the step, so it is a fifth of the faulty one.
JOB = Job(dp=4, tp=1, pp=1, steps=2, micro_batches=1, layers=1, faults=(Fault(FaultKind.GC, (2,), 0.25),))


@pytest.mark.parametrize(
    ("causes", "summary", "failures"),
    [
        ([(api.CAUSE_KIND_GC, [2], 0.2)], "", []),
        ([(api.CAUSE_KIND_GC, [2], 0.3)], "", ["mispriced"]),
        ([(api.CAUSE_KIND_HOST, [2], 0.2)], "", ["wrong"]),
        ([(api.CAUSE_KIND_GC, [2, 3], 0.2)], "", ["wrong", "blames a healthy rank"]),
        ([], "No cause was found.", ["wrong"]),
        ([], ALL_CLEAR, ["wrong", "false all-clear"]),
    ],
)
def test_a_verdict_is_scored_against_the_planted_fault(causes, summary, failures):
    timeline, diagnosis = simulate(JOB), api.DiagnoseResponse(summary=summary)
    for kind, ranks, share in causes:
        diagnosis.causes.add(kind=kind, ranks=ranks, recoverable_ns=int(share * timeline.mean_step_ns))
    assert score(0, timeline, diagnosis).failures == failures


@pytest.mark.parametrize("kind", ["fsdp", "serving-graph", "one-per-host", "awkward"])
def test_a_seed_gives_the_same_job_again(kind):
    assert JOBS[kind](3) == JOBS[kind](3) != JOBS[kind](4)
