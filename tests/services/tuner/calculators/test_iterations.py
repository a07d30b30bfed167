import pytest

from npuscope.errors import NotFoundError
from npuscope.rpc.fields import field_or_none
from tests.support.planted import MS, at
from tests.support.tuner import skipped

MARKS = {"start_ns": at(1000), "end_ns": at(1100), "fp_start_ns": at(1000), "bp_end_ns": at(1080)}
USUAL = [(1030, 1040), (1085, 1095)]


def capture(collectives, *marks):
    first = {"model_id": 1, "iteration": 1}
    return {
        "iterations": [first | MARKS | each for each in marks or [{}]],
        "all_reduces": [first | {"start_ns": at(start), "end_ns": end and at(end)} for start, end in collectives],
    }


CASES = {
    "one inside and one after": (capture(USUAL), (70, 20, 80), 10 / 90),
    "no collective": (capture([]), (80, 0, 100), 0),
    "one straddles the backward pass's end": (capture([(1070, 1095)]), (70, 25, 75), 15 / 95),
    "one starts at that end": (capture([(1080, 1095)]), (80, 15, 85), 15 / 95),
    "one ends at 0": (capture([(1085, 0)]), (80, None, None), None),
    "one has no end": (capture([(1085, None)]), (80, None, None), None),
    "one inside has no end": (capture([(1030, None)]), (None, None, None), None),
    "two side by side": (capture([(1010, 1070), (1015, 1075)]), (15, 65, 35), 0),
    "marks of 0": (capture(USUAL, {"fp_start_ns": 0, "bp_end_ns": 0}), (None, 20, 80), None),
    "no forward mark": (capture([(1085, 1095)], {"fp_start_ns": None}), (None, 10, 90), None),
    "the step's row twice": (capture(USUAL, {}, {}), (70, 20, 80), 10 / 90),
    "no record of collectives": ({"iterations": capture([])["iterations"]}, (None, None, None), None),
}


@pytest.mark.parametrize("case", CASES)
def test_compute_communication_and_stage_time(ask, plant, case):
    tables, times_ms, ratio = CASES[case]
    answer = ask(plant({0: tables}), "ListIterations")
    (iteration,) = answer.iterations
    found = [field_or_none(iteration, name) for name in ("compute_ns", "communication_ns", "stage_ns")]
    assert found == [time and time * MS for time in times_ms]
    assert field_or_none(answer.ratios[0], "communication_ratio") == ratio
    assert bool(answer.skipped) == (None in times_ms)


def test_an_iteration_without_a_tail_counts_in_the_ratio_and_models_stay_apart(ask, plant):
    later = {name: time + 100 * MS for name, time in MARKS.items()}
    run = plant({0: capture(USUAL, {}, later | {"iteration": 2}, later | {"model_id": 2})})
    answer = ask(run, "ListIterations")
    assert [(each.model_id, each.communication_ratio) for each in answer.ratios] == [(1, 10 / 170), (2, 0)]
    assert answer.main_model_id == 1
    assert [each.iteration for each in ask(run, "ListIterations", model_id=1, step=2).iterations] == [2]
    with pytest.raises(NotFoundError):
        ask(run, "ListIterations", model_id=3)


def test_an_eager_job_has_no_iterations(ask, slow_rank_5):
    answer = ask(slow_rank_5, "ListIterations")
    assert (list(answer.iterations), skipped(answer)) == ([], {"iterations": []})


def test_a_real_pipelines_communication_is_the_union_of_all_its_ops(ask, load, data):
    (iteration,) = ask(load(data / "mindspore-pipeline"), "ListIterations", rank=0, step=2).iterations
    found = iteration.duration_ns, iteration.communication_ns, iteration.stage_ns
    assert found == pytest.approx((181.013 * MS, 175.035 * MS, 5.978 * MS), abs=1_000)
