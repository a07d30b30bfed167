import pytest

from npuscope.model.collectives.clocks import clock_offsets
from npuscope.v1 import diagnosis_pb2 as api
from npuscope.v1.run_pb2 import LANGUAGE_ZH
from npuscope_tuner.diagnosis.diagnose import diagnose
from tests.support.planted import MS, US
from tests.support.straggler_study import load_study_trace


def verdict(diagnosis):
    return [(cause.kind, list(cause.ranks)) for cause in diagnosis.causes]


@pytest.mark.parametrize("path", ["text-level2", "text-level2/rank0_ascend_pt", "text-level2/rank1_ascend_pt"])
def test_the_uncaptured_rank_is_blamed_and_not_those_that_waited(data, load, path):
    diagnosis = diagnose(load(data / path))
    assert verdict(diagnosis) == [(api.CAUSE_KIND_UNPROFILED_RANK, [5])]
    (wait,) = diagnosis.waits
    assert wait.origin_rank == 5
    assert 83 * MS < wait.shortest_ns <= wait.longest_ns < 96 * MS


def test_the_next_late_rank_limits_the_gain(data, load):
    diagnosis = diagnose(load(data / "text-level2"))
    # Rank 0 waits 86.1, 0.8 and 8.5 ms for rank 5, and 19.5 ms of the first for rank 7 too.
    assert diagnosis.causes[0].recoverable_ns == pytest.approx((86.1 + 0.8 + 8.5 - 19.5) * MS, abs=MS)
    assert "Rank 7" in diagnosis.causes[0].evidence[0]
    assert "2 of 8 ranks" in diagnosis.summary


def test_level0_blames_neither_captured_rank_and_says_what_is_unknown(data, load):
    diagnosis = diagnose(load(data / "text-level0"))
    assert verdict(diagnosis) == [(api.CAUSE_KIND_UNPROFILED_RANK, [])]
    assert "size is unknown" in diagnosis.summary
    assert "Level1" in {each.name: each.reason for each in diagnosis.skipped}["slow-link"]


def test_the_heavier_stage_is_found_with_the_kernels_behind_it(data, load):
    diagnosis = diagnose(load(data / "pipeline-4rank"))
    assert verdict(diagnosis) == [(api.CAUSE_KIND_STAGE_IMBALANCE, [2, 3])]
    (cause,) = diagnosis.causes
    assert (round(cause.observed_ns / MS), round(cause.expected_ns / MS)) == (401, 231)
    assert cause.evidence == ["Kernels with a dimension of 151,936 account for 159 ms of that gap."]
    assert "401 ms" in diagnose(load(data / "pipeline-4rank"), language=LANGUAGE_ZH).summary


def test_two_devices_of_one_host_differ_by_their_steady_offset(data, load):
    assert 77 * US <= abs(clock_offsets(load(data / "text-level2"))[1]) <= 80 * US


@pytest.mark.parametrize(
    ("trace", "causes", "slowdown"),
    [
        ("AR", [(api.CAUSE_KIND_SLOW_COMPUTE, [0])], 1.973),
        ("ST", [(api.CAUSE_KIND_STAGE_IMBALANCE, [6, 7])], 1.179),
        (
            "SE",
            [
                (api.CAUSE_KIND_WORKLOAD_IMBALANCE, list(range(64))),
                (api.CAUSE_KIND_STAGE_IMBALANCE, list(range(32, 64))),
            ],
            1.537,
        ),
    ],
)
def test_the_straggler_studys_labels_and_slowdowns(data, store, trace, causes, slowdown):
    diagnosis = diagnose(load_study_trace(store, data / "straggler-study" / f"trace-{trace}.parquet"))
    assert verdict(diagnosis) == causes
    assert diagnosis.replay.slowdown == pytest.approx(slowdown, rel=0.05)


def test_a_rank_that_knows_only_the_last_digits_of_its_group_is_still_matched(copy_of, load):
    folder = copy_of("text-level2")
    for path in folder.glob("rank1*/*/communication*.json"):
        path.unlink()
    diagnosis = diagnose(load(folder))
    assert verdict(diagnosis) == [(api.CAUSE_KIND_UNPROFILED_RANK, [5])]
    assert diagnosis.waits[0].waiting_ranks == [0, 1]


def test_ranks_that_began_late_prevent_the_all_clear(data, load):
    summary = diagnose(load(data / "kineto-8rank")).summary
    assert summary.startswith("No cause was found")
    assert "before the capture" in summary
