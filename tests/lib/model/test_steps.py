"""A step's length, and the steps that an analysis covers."""

import pytest

from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.model.steps.grids import Steps
from npuscope.model.steps.selection import in_range
from npuscope.v1.advisor_pb2 import AdviseRequest
from npuscope.v1.run_pb2 import StepRange
from npuscope_advisor.advice import advise
from npuscope_cli.step_option import step_range
from tests.support.advice import call, several_steps
from tests.support.planted import MS, plant, span
from tests.support.tuner import ask


@pytest.mark.parametrize(
    ("name", "step_ms"),
    [
        ("kineto-dataloader/slow", 178),
        ("kineto-dataloader/healthy", 141),
        ("text-level2", 147),
        ("kineto-runs-ahead", 96),
        ("pipeline-4rank", 810),
        # Its export books the gap before a step as the free time of the step before.
        ("text-steps", 2.18),
    ],
)
def test_a_real_step_runs_from_start_to_start(shared_store, load, data, name, step_ms):
    answer = ask(shared_store, load(data / name), "ListSteps", steps=StepRange())
    assert answer.step_ns == pytest.approx(step_ms * MS, rel=0.01)
    for step in answer.steps:
        assert step.computing_ns + step.exposed_communication_ns + step.idle_ns == step.length_ns


def test_a_host_that_runs_ahead_leaves_no_lead_in(load, data):
    steps = load(data / "kineto-runs-ahead").derived(Steps)
    assert steps.lead_in_ns[0, 1:].max() < 0.1 * MS
    assert 1 - steps.idle_ns[0, 1:].sum() / steps.length_ns[0, 1:].sum() == pytest.approx(0.98, abs=0.005)


def test_a_step_trace_tells_the_compute_time(load, data):
    steps = load(data / "mindspore-pipeline").derived(Steps)
    assert steps.mean(steps.computing_ns, [2, 3]) == pytest.approx(117 * MS, rel=0.01)


def test_a_real_warm_up_is_left_out_of_verdicts_but_not_of_listings(shared_store, load, data):
    run = load(data / "msprof-2023")
    assert ask(shared_store, run, "Diagnose").coverage.warm_up_steps == advise(run).coverage.warm_up_steps == [1]
    assert not ask(shared_store, run, "Diagnose", steps=StepRange(first=0)).coverage.warm_up_steps
    assert {step.step for step in ask(shared_store, run, "ListSteps").steps} == set(range(1, 11))


@pytest.mark.parametrize(
    ("lengths", "warm_up"),
    [
        ([30, 10, 10, 10], [0]),
        ([50, 30, 10, 10, 11, 10], [0, 1]),
        ([14, 10, 10, 10], []),
        pytest.param([30, 10, 10], [], id="too few to tell"),
        pytest.param([30, 10, 10, 30, 10], [], id="a fault that recurs"),
        pytest.param([30, 30, 30, 10, 10, 10], [], id="a job that changed"),
    ],
)
def test_only_an_evident_warm_up_is_left_out(shared_store, lengths, warm_up):
    window = in_range(plant(shared_store, {0: several_steps(lengths)}))
    assert (window.coverage.warm_up_steps, window.steps) == (warm_up, list(range(len(warm_up), len(lengths))))


def test_a_first_step_that_one_rank_held_up_is_no_warm_up(shared_store):
    def waiting_in_the_first_step():
        capture = several_steps([30, 10, 10, 10])
        capture["kernels"][0]["duration_ns"] = 10 * MS
        return capture | {"comm_ops": [span(10, 30, name="hcom_allReduce__123_0_1", step=0)]}

    captures = {0: several_steps([30, 10, 10, 10])} | {rank: waiting_in_the_first_step() for rank in (1, 2, 3)}
    assert in_range(plant(shared_store, captures)).steps == [0, 1, 2, 3]


def test_rules_see_only_the_steps_asked_for(shared_store):
    capture = several_steps([50, 50, 50])
    capture["host_spans"].append(call(55, 85, "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"))
    run = plant(shared_store, {0: capture})
    for text, count in (("all", 1), ("1", 1), ("2-", 0), ("-0", 0)):
        assert len(advise(run, AdviseRequest(select=["slow-dataloader"], steps=step_range(text))).findings) == count
    with pytest.raises(NotFoundError, match="it has steps 0 to 2"):
        in_range(run, step_range("5-7"))
    for text in ("2-1", "", "first", "1,2"):
        with pytest.raises(InvalidInputError):
            in_range(run, step_range(text))
