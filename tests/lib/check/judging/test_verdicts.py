import numpy as np
import pytest

from npuscope.check.accuracy import Accuracy
from npuscope.check.cases import new_case
from npuscope.check.judging.verdicts import judge
from npuscope.v1 import check_pb2 as api

CASES = [new_case("add", [(rows, 16)], "fp32") for rows in range(1, 7)]
RIGHT = Accuracy(1e-7, 0, 1000, 1, 1)
ONE_OFF = Accuracy(0.5, 1, 1000, 2, 1)
ROUNDED = Accuracy(5e-4, 600, 1000, 1.001, 1)


def device(times_ms=(1, 1, 1), model="910B", busy="", accuracy=RIGHT, name="npu:0", **settings):
    """`times_ms` is for every case, or has a row for each."""
    rows = np.broadcast_to(times_ms, (len(CASES), np.shape(times_ms)[-1]))
    cases = [api.CaseResult(case_index=i, durations_ns=(row * 1e6).astype(int)) for i, row in enumerate(rows)]
    facts = api.DeviceFacts(model=model, busy_reason=busy)
    return api.DeviceResult(device=name, facts=facts, cases=cases, **settings), accuracy


def judged(*devices):
    check = api.Check(plan=api.CheckPlan(cases=CASES), devices=[result for result, _ in devices])
    accuracies = {}
    for number, (result, (_, accuracy)) in enumerate(zip(check.devices, devices, strict=True)):
        result.node = str(number)
        ran = [case.case_index for case in result.cases if accuracy and not case.skip_reason]
        accuracies[result.node, result.device] = dict.fromkeys(ran, accuracy)
    judge(check, accuracies)
    return check.devices


def word(result):
    return api.DeviceVerdict.Name(result.verdict).removeprefix("DEVICE_VERDICT_").lower()


SLOW = (1.3, 1.3, 1.3)
HUNG = api.DeviceStop(reason="It hung", unreachable=True)


@pytest.mark.parametrize(
    ("devices", "verdict", "says"),
    [
        ([device(SLOW), device()], "slow", "1.30 times as long as its one peer: 1.3 ms against 1 ms"),
        ([device(SLOW), device(SLOW), device(), device(), device()], "slow", "the quickest 3 of its 4 peers"),
        ([device((1.08,) * 3), device()], "healthy", "to within 10%"),
        ([device(SLOW, name="cpu:0"), device(name="cpu:1")], "healthy", "to within 50%"),
        ([device(SLOW)], "healthy", "speed is not judged"),
        ([device(SLOW), device(model="910C")], "healthy", "no idle device of the same model"),
        ([device(SLOW), device(busy="a job")], "healthy", "no idle device of the same model"),
        ([device(SLOW, busy="a job"), device()], "inconclusive", "It was busy: a job."),
        ([device((1.2,) * 3), device((0.92, 1, 1.08))], "healthy", "to within 24%"),
        ([device((1.2,) * 3), device((0.8, 1, 1.2))], "inconclusive", "times scatter too much"),
        ([device(), device((1, 2, 3))], "healthy", "to within 10%"),
        ([device((1, 1.3, 1.3)), device()], "inconclusive", "other load may explain"),
        ([device([SLOW] + [(1, 1, 1)] * 5), device()], "inconclusive", "In add 1x16 fp32, it takes 1.30"),
        ([device((0.02,) * 3), device((0.01,) * 3)], "healthy", "too short to time"),
        ([device((1, 2, 3)), device()], "unstable", "varies from 1 ms to 3 ms"),
        ([device((1, 2, 3)), device((1, 2, 3))], "inconclusive", "times scatter too much"),
        ([device((1, 2, 3))] * 3 + [device()] * 2, "unstable", "varies from 1 ms to 3 ms"),
        ([device(accuracy=ONE_OFF), device()], "wrong", "at worst 2 for 1: an error of 0.5, where 0.0001 passes"),
        ([device(accuracy=ONE_OFF, stop=HUNG)], "wrong", "It hung."),
        ([device(accuracy=ONE_OFF), device(accuracy=ONE_OFF)], "inconclusive", "suspect the software"),
        ([device(accuracy=ROUNDED)], "inconclusive", "rounding in a shorter dtype"),
        ([device(accuracy=ROUNDED), device()], "wrong", "600 of 1,000 values are off"),
        ([device(busy="a job", stop=HUNG)], "unreachable", "It was busy: a job."),
        ([device(accuracy=None)], "inconclusive", "inputs differ"),
    ],
)
def test_a_device_is_blamed_only_where_nothing_else_explains_it(devices, verdict, says):
    first = judged(*devices)[0]
    assert word(first) == verdict
    assert says in first.summary


def lacking(case_count, **settings):
    result, accuracy = device(**settings)
    for index in range(case_count):
        result.cases[index].CopyFrom(api.CaseResult(case_index=index, skip_reason="no bf16", unsupported=True))
    return result, accuracy


@pytest.mark.parametrize(
    ("devices", "verdict", "says"),
    [
        ([lacking(1)], "healthy", "It did not run add 1x16 fp32: no bf16."),
        ([lacking(len(CASES))], "inconclusive", "It did not run add 1x16 fp32"),
        ([lacking(1), lacking(1), device(model="910C")], "healthy", "It did not run add 1x16 fp32: no bf16."),
        ([lacking(2), lacking(2), device(busy="a job")], "inconclusive", "same model and software ran it"),
        ([lacking(2), lacking(1)], "inconclusive", "It did not run add 2x16 fp32: no bf16. A device of the same"),
    ],
)
def test_an_unsupported_case_is_excused_only_if_no_like_device_ran_it(devices, verdict, says):
    first = judged(*devices)[0]
    assert word(first) == verdict
    assert says in first.summary


def test_load_in_one_case_excuses_slowness_in_the_others():
    result, accuracy = device(SLOW)
    result.cases[0].busy_reason = "a job"
    assert word(judged((result, accuracy), device())[0]) == "inconclusive"


@pytest.mark.parametrize("noise", [0.01, 0.05, 0.2])
def test_noise_blames_no_healthy_device_and_hides_no_doubling(noise):
    random = np.random.default_rng(3)
    for _ in range(30):
        factors = [2, *random.uniform(0.97, 1.03, random.integers(1, 8))]
        found = judged(*(device(factor * (1 + random.exponential(noise, (6, 10)))) for factor in factors))
        assert word(found[0]) == "slow"
        assert {word(result) for result in found[1:]} <= {"healthy", "inconclusive"}


def drifting(times_ms):
    result, accuracy = device(times_ms)
    result.cases[0].drift_ratio = 1
    return result, accuracy


QUICK = (0.25,) * 3


@pytest.mark.parametrize(
    "untrusted",
    [device(QUICK, accuracy=ONE_OFF), device(QUICK, accuracy=ROUNDED), device(QUICK, accuracy=None), drifting(QUICK)],
)
@pytest.mark.parametrize("count", [1, 2])
def test_a_device_whose_output_is_not_right_sets_no_pace(untrusted, count):
    found = judged(device(), device(), *[untrusted] * count)
    assert [(word(result), result.time_ratio) for result in found[:2]] == [("healthy", 1)] * 2
    assert "speed is not judged" in judged(device(), untrusted)[0].summary


def test_an_error_that_all_share_hides_no_slow_device():
    found = judged(device(SLOW, accuracy=ONE_OFF), device(accuracy=ONE_OFF), device(accuracy=ONE_OFF))
    assert [word(result) for result in found] == ["slow", "inconclusive", "inconclusive"]


@pytest.mark.parametrize(
    ("slow_count", "quick_count", "factor", "verdict"),
    [
        (3, 2, 1.5, "slow"),
        (3, 2, 3, "slow"),
        (4, 2, 2, "slow"),
        (6, 2, 1.2, "slow"),
        (2, 1, 1.2, "inconclusive"),
        (7, 1, 3, "inconclusive"),
        (30, 2, 1.5, "inconclusive"),
        (7, 1, 1.15, "healthy"),
        (30, 2, 1.15, "healthy"),
    ],
)
def test_slow_devices_do_not_clear_each_other_nor_does_a_lucky_one_condemn_them(
    slow_count, quick_count, factor, verdict
):
    found = judged(*[device((factor,) * 3)] * slow_count, *[device()] * quick_count)
    assert [word(result) for result in found] == [verdict] * slow_count + ["healthy"] * quick_count


def test_devices_that_are_slow_by_different_amounts_are_no_noise():
    found = judged(*(device((factor,) * 3) for factor in (1, 1, 1.5, 2, 3)))
    assert [word(result) for result in found] == ["healthy"] * 2 + ["slow"] * 3
    assert [result.time_ratio for result in found[2:]] == [1.5, 2, 3]


def test_an_even_spread_of_speeds_blames_no_device():
    found = judged(*(device((factor,) * 3) for factor in np.linspace(0.93, 1.07, 16)))
    assert {word(result) for result in found} == {"healthy"}


EVEN = (4,) * 9 + (5,)
THROTTLED = (40, 40, 40, 4, 4, 4, 4, 4, 4, 5)
ONE_STALL = (40, *EVEN[1:])


@pytest.mark.parametrize(
    ("devices", "verdict"),
    [
        ([device(THROTTLED), device(EVEN), device(EVEN)], "unstable"),
        ([device(THROTTLED)] * 3 + [device(EVEN)] * 2, "unstable"),
        ([device(THROTTLED), device([ONE_STALL] + [EVEN] * 5)], "unstable"),
        ([device(THROTTLED), device(THROTTLED), device(EVEN)], "inconclusive"),
        ([device([THROTTLED] * 2 + [EVEN] * 4), device(EVEN)], "inconclusive"),
        ([device(ONE_STALL), device(EVEN)], "inconclusive"),
        ([device((7, 7, *EVEN[2:])), device(EVEN)], "inconclusive"),
        ([device(THROTTLED, busy="a job"), device(EVEN)], "inconclusive"),
        ([device(THROTTLED, name="cpu:0"), device(EVEN, name="cpu:1")], "inconclusive"),
        ([device([THROTTLED] + [EVEN] * 5), device(EVEN)], "healthy"),
        ([device([ONE_STALL] * 2 + [EVEN] * 4), device(EVEN)], "healthy"),
        ([device((9, 9, *EVEN[2:]), name="cpu:0"), device(EVEN, name="cpu:1")], "healthy"),
        ([device(THROTTLED), device(ONE_STALL), device(THROTTLED)], "healthy"),
    ],
)
def test_stalls_count_if_they_recur_and_spare_the_peers(devices, verdict):
    first = judged(*devices)[0]
    assert word(first) == verdict
    assert ("repeats stall" in first.summary) == (verdict != "healthy")
    assert ("No slower" in first.summary) == (verdict == "healthy")


@pytest.mark.parametrize("chance", [0.02, 0.1, 0.25])
def test_a_host_that_stalls_every_device_now_and_then_fails_none(chance):
    random = np.random.default_rng(5)
    for _ in range(50):
        found = judged(*(device(np.where(random.random((6, 10)) < chance, 40, 4)) for _ in range(4)))
        assert {word(result) for result in found} <= {"healthy", "inconclusive"}


@pytest.mark.parametrize(
    ("others", "verdict"),
    [
        ([], "inconclusive"),
        ([device(suspect=True)] * 2, "inconclusive"),
        ([device(suspect=True), device(busy="a job"), device(accuracy=ONE_OFF)], "inconclusive"),
        ([device(suspect=True), device()], "healthy"),
        ([device(QUICK, suspect=True)], "slow"),
    ],
)
def test_only_a_device_that_is_no_suspect_clears_one(others, verdict):
    assert word(judged(device(suspect=True), *others)[0]) == verdict
