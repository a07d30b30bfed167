from dataclasses import replace

import pytest

from npuscope.errors import NotFoundError
from npuscope.model.collectives.clocks import clock_offsets
from npuscope_simulator import Fault, FaultKind, Job, random_job, simulate
from npuscope_simulator.presets import DENSE_FAULTS
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.scoring import score_run

SMALL = Job(dp=2, tp=2, pp=2, steps=2, micro_batches=2, layers=1, counters_per_kernel=0)
CULPRITS = {FaultKind.SLOW_LINK: (4, 6), FaultKind.WORKLOAD_IMBALANCE: ()}


@pytest.mark.parametrize("kind", DENSE_FAULTS)
def test_each_fault_is_named_and_priced(run_of, kind):
    job = replace(SMALL, faults=(Fault(kind, CULPRITS.get(kind, (5,)), cost=0.1),))
    score = score_run(job, run_of(job))
    assert score.found == list(score.planted.items())
    # Attention grows with the square of a sequence, so even sequences win more than even compute time does.
    assert score.price_errors[kind.name] < (0.4 if kind is FaultKind.WORKLOAD_IMBALANCE else 0.1)
    assert score.replay_error < 0.01


@pytest.mark.parametrize("seed", range(500, 508))
def test_random_jobs_get_their_planted_causes(run_of, seed):
    job = random_job(seed, max_ranks=8)
    score = score_run(job, run_of(job))
    assert sorted(score.found) == sorted(score.planted.items())


def test_a_healthy_job_gets_the_all_clear(run_of):
    diagnosis = diagnose(run_of(SMALL))
    assert (list(diagnosis.causes), list(diagnosis.skipped)) == ([], [])
    assert diagnosis.summary == "No rank holds the others up."


def test_a_healthy_job_with_a_rank_missing_gets_neither_a_cause_nor_the_all_clear(run_of):
    diagnosis = diagnose(run_of(replace(SMALL, uncaptured=(3,))))
    assert not diagnosis.causes
    assert diagnosis.summary == "No cause was found among the ranks that could be checked. This covers 7 of 8 ranks."


def test_an_uncaptured_victim_is_not_blamed(run_of):
    job = replace(SMALL, faults=(Fault(FaultKind.SLOW_COMPUTE, (4,), cost=0.3),), uncaptured=(5,))
    assert score_run(job, run_of(job)).found == [("SLOW_COMPUTE", [4])]


def test_waits_lead_across_groups_to_the_slow_rank(run_of):
    job = replace(SMALL, dp=4, pp=1, faults=(Fault(FaultKind.SLOW_COMPUTE, (5,), cost=0.3),))
    (wait,) = diagnose(run_of(job)).waits
    assert (wait.origin_rank, wait.waiting_ranks) == (5, [0, 1, 2, 3, 4, 6, 7])


def test_a_fault_shows_only_in_the_step_that_it_strikes(run_of):
    run = run_of(replace(SMALL, faults=(Fault(FaultKind.GC, (1,), cost=0.2, period=2),)))
    assert [[list(cause.ranks) for cause in diagnose(run, step).causes] for step in run.steps] == [[], [[1]]]
    with pytest.raises(NotFoundError, match="no step 99"):
        diagnose(run, 99)


def test_clocks_that_are_seconds_apart_are_aligned(run_of):
    job = replace(SMALL, dp=4, host_clock_offset_ns=5 * 10**9)
    true_offsets = simulate(job).clock_offsets_ns
    expected = {rank: true_offsets[rank] - true_offsets[0] for rank in range(job.world_size)}
    assert clock_offsets(run_of(job)) == pytest.approx(expected, abs=10_000)


def test_a_slow_majority_does_not_become_the_norm(run_of):
    job = replace(SMALL, dp=8, tp=1, pp=1, faults=(Fault(FaultKind.SLOW_COMPUTE, (0, 1, 2, 3, 4), cost=0.3),))
    assert score_run(job, run_of(job)).found == [("SLOW_COMPUTE", [0, 1, 2, 3, 4])]


def test_a_slow_host_that_holds_a_whole_stage_is_found(run_of):
    job = replace(SMALL, faults=(Fault(FaultKind.HOST, (4, 5, 6, 7), cost=0.2, spread=True),))
    assert score_run(job, run_of(job)).found == [("HOST", [4, 5, 6, 7])]


def test_level0_says_that_links_went_unchecked(run_of):
    assert diagnose(run_of(replace(SMALL, level=0))).summary.endswith("their traffic was not recorded.")


@pytest.mark.parametrize("kind", [FaultKind.DATALOADER, FaultKind.HOST, FaultKind.GC])
def test_a_stalled_majority_does_not_become_the_norm(run_of, kind):
    job = replace(SMALL, dp=4, pp=1, faults=(Fault(kind, (0, 1, 2, 3, 4)),))
    assert score_run(job, run_of(job)).found == [(kind.name, [0, 1, 2, 3, 4])]


def test_a_link_without_a_like_one_gets_no_all_clear(run_of):
    diagnosis = diagnose(run_of(replace(SMALL, tp=1, pp=1, faults=(Fault(FaultKind.SLOW_LINK, (0, 1)),))))
    assert diagnosis.summary.startswith("No cause was found")
    assert [(each.name, each.ranks) for each in diagnosis.skipped] == [("slow-link", [0, 1])]


def test_a_straggler_counts_even_if_missing_ranks_break_the_replay(run_of):
    job = replace(SMALL, tp=1, faults=(Fault(FaultKind.SLOW_COMPUTE, (0,)),), uncaptured=(1,))
    assert [ranks for _, ranks in score_run(job, run_of(job)).found] == [[0]]


@pytest.mark.parametrize(
    ("changes", "slow"),
    [
        ({"tp": 1}, (1, 3)),
        ({"dp": 1, "tp": 4, "pp": 1}, (1, 2, 3)),
        ({"dp": 8, "tp": 1, "pp": 1, "level": 0}, range(5)),
    ],
    ids=["a whole replica", "all but one", "most, without shapes"],
)
def test_many_slow_devices_are_not_taken_for_uneven_work(run_of, changes, slow):
    job = replace(SMALL, **changes, faults=(Fault(FaultKind.SLOW_COMPUTE, tuple(slow)),))
    score = score_run(job, run_of(job))
    assert score.found == [("SLOW_COMPUTE", list(slow))]
    assert score.price_errors["SLOW_COMPUTE"] < 0.1


def test_slow_links_do_not_become_the_norm(run_of):
    job = replace(SMALL, dp=3, tp=1, pp=1, faults=tuple(Fault(FaultKind.SLOW_LINK, (0, peer)) for peer in (1, 2)))
    (cause,) = diagnose(run_of(job)).causes
    assert cause.ranks == [0]
    assert "ranks 1 and 2, are not at fault" in cause.evidence[0]


def test_a_stall_on_most_ranks_of_a_pipeline_is_found(run_of):
    job = replace(SMALL, tp=1, faults=(Fault(FaultKind.DATALOADER, (0, 1, 2)),))
    assert score_run(job, run_of(job)).found == [("DATALOADER", [0, 1, 2])]


@pytest.mark.parametrize("seed", range(4))
def test_noise_between_two_ranks_makes_neither_a_slow_device(run_of, seed):
    job = replace(SMALL, tp=1, pp=1, steps=1, micro_batches=1, noise=0.1, seed=seed)
    assert "SLOW_COMPUTE" not in dict(score_run(job, run_of(job)).found)
