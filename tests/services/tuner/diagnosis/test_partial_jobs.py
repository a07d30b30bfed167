"""Jobs of which some ranks or steps were not captured."""

import shutil
from dataclasses import replace

import pytest

from npuscope_simulator import Fault, FaultKind, Job, simulate, write_text
from npuscope_simulator.job import GradientSync
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.scoring import score_run

PIPELINE = Job(dp=2, tp=2, pp=2, steps=2, micro_batches=2, layers=1, counters_per_kernel=0)
FLAT = replace(PIPELINE, dp=4, tp=1, pp=1)


@pytest.mark.parametrize(("dp", "tp", "pp"), [(2, 2, 2), (1, 1, 2), (2, 1, 4)])
@pytest.mark.parametrize("stage", [0, 1])
def test_a_healthy_stage_is_not_blamed_for_being_uncaptured(run_of, dp, tp, pp, stage):
    job = replace(PIPELINE, dp=dp, tp=tp, pp=pp)
    diagnosis = diagnose(run_of(replace(job, uncaptured=job.stage_ranks(stage))))
    assert not diagnosis.causes
    assert not diagnosis.summary.startswith("No rank holds")


@pytest.mark.parametrize(("kind", "ranks"), [(FaultKind.STAGE_IMBALANCE, (4,)), (FaultKind.DATALOADER, (4, 5, 6, 7))])
def test_an_absent_rank_does_not_hide_a_fault_that_its_whole_stage_has(run_of, kind, ranks):
    job = replace(PIPELINE, faults=(Fault(kind, ranks),), uncaptured=(5,))
    score = score_run(job, run_of(job))
    assert score.found == [(kind.name, [4, 6, 7])]
    assert score.price_errors[kind.name] < 0.1


def test_absent_ranks_that_pass_a_wait_on_do_not_hide_its_captured_cause(run_of):
    fault = Fault(FaultKind.SLOW_COMPUTE, (20, 21, 22, 23))
    job = replace(
        FLAT, dp=8, tp=4, hidden_size=4096, sequence_length=16384, faults=(fault,), uncaptured=tuple(range(8))
    )
    job = replace(job, gradient_sync=GradientSync.BLOCKING, sharded_optimizer=True)
    score = score_run(job, run_of(job))
    assert score.found == [("SLOW_COMPUTE", [20, 21, 22, 23])]
    assert score.price_errors["SLOW_COMPUTE"] < 0.1


def test_an_absent_rank_is_not_named_for_an_unrecorded_slow_link(run_of):
    job = replace(FLAT, tp=2, layers=2, level=0, faults=(Fault(FaultKind.SLOW_LINK, (0, 2)),), uncaptured=(4,))
    (cause,) = diagnose(run_of(job)).causes
    assert not cause.ranks
    assert "or a slow link" in cause.summary


@pytest.mark.parametrize("level", [0, 1])
def test_a_late_absent_rank_is_certain_only_where_links_were_recorded(run_of, level):
    job = replace(FLAT, tp=2, level=level, faults=(Fault(FaultKind.UNPROFILED_RANK, (2,)),))
    (cause,) = diagnose(run_of(job)).causes
    assert cause.ranks == [2]
    assert ("a slow one would look the same" in cause.summary) == (level == 0)


@pytest.fixture
def with_short_rank(load, tmp_path):
    def run(job, rank, short):
        whole, cut = (
            write_text(simulate(each), tmp_path / name)[rank] for each, name in ((job, "job"), (short, "cut"))
        )
        shutil.rmtree(whole)
        cut.rename(whole)
        return load(tmp_path / "job")

    return run


@pytest.mark.parametrize("level", [0, 1])
def test_a_slow_rank_that_lacks_a_step_is_priced_by_the_steps_that_it_has(run_of, level):
    job = replace(FLAT, steps=3, level=level, faults=(Fault(FaultKind.SLOW_COMPUTE, (3,)),), late_starts=(3,))
    score = score_run(job, run_of(job))
    assert score.found == [("SLOW_COMPUTE", [3])]
    assert score.price_errors["SLOW_COMPUTE"] < 0.1


@pytest.mark.parametrize(("kept", "said"), [(2, "only 2 of 3 steps"), (1, "missing for rank 3")])
def test_a_stall_in_a_step_that_its_rank_lacks_gets_no_all_clear(with_short_rank, kept, said):
    job = replace(FLAT, steps=3, faults=(Fault(FaultKind.GC, (3,), period=3),))
    summary = diagnose(with_short_rank(job, 3, replace(FLAT, steps=kept))).summary
    assert summary.startswith("No cause was found")
    assert said in summary


def test_a_healthy_host_that_was_not_captured_does_not_come_before_the_culprit(run_of):
    fault = Fault(FaultKind.SLOW_COMPUTE, (21,))
    job = replace(PIPELINE, dp=4, tp=4, faults=(fault,), uncaptured=tuple(range(8, 16)))
    score = score_run(job, run_of(job))
    assert score.found == [("SLOW_COMPUTE", [21])]
    assert score.price_errors["SLOW_COMPUTE"] < 0.25


@pytest.mark.parametrize(("culprit", "named"), [(8, [8]), (9, [9]), (13, [])])
def test_with_one_rank_per_host_only_a_culprit_is_named(run_of, culprit, named):
    """Rank 13's group of four has no captured rank, so its healthy member 12 looks as late as it does."""
    uncaptured = tuple(rank for rank in range(32) if rank % 8)
    job = replace(PIPELINE, dp=4, tp=4, faults=(Fault(FaultKind.SLOW_COMPUTE, (culprit,)),), uncaptured=uncaptured)
    assert [list(cause.ranks) for cause in diagnose(run_of(job)).causes] == [named]
