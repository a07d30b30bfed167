from tests.support.planted import span
from tests.support.tuner import skipped


def test_a_step_trace_without_kernels_says_which_times_it_lacks(ask, load, data):
    answer = ask(load(data / "mindspore-pipeline"), "ListSteps")
    assert not any(step.HasField("idle_ns") for step in answer.steps)
    assert skipped(answer) == {"compute-and-idle-time": [], "preparing-time": []}


def test_only_the_ranks_that_lack_a_time_are_named(ask, plant):
    host = {"host_spans": [span(0, 9, kind="op", name="ProfilerStep#1")]}
    run = plant({0: host | {"kernels": [span(1, 9, name="k", step=1)]}, 1: host})
    lacking = ("compute-and-idle-time", "communication-time", "preparing-time")
    assert skipped(ask(run, "ListSteps")) == {name: [1] for name in lacking}
    assert skipped(ask(run, "ExplainIdle"))["idle-time"] == [1]


def test_a_whole_export_lacks_nothing(ask, level2):
    assert not ask(level2, "ListSteps").skipped
