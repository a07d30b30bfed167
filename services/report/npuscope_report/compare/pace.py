"""The change in a step's length, which a gate judges, and the reasons not to trust it."""

from collections.abc import Iterator
from math import isclose

from npuscope.captures.kinds import kind_of
from npuscope.problems.messages import is_note
from npuscope.v1.compare_pb2 import Change
from npuscope.v1.run_pb2 import PROBLEM_KIND_MISSING_FILE, Problem
from npuscope.wording import rank_list
from npuscope_report.compare.changes import change
from npuscope_report.compare.side import Side
from npuscope_report.compare.work import kernel_rows
from npuscope_report.words import Words

_BEFORE = "before_first_kernel"
_HIDDEN_SLOWDOWN_RATIO = 1.05


def counts_time_before(baseline: Side, candidate: Side) -> bool:
    return all(side.times("span").keys() <= side.times(_BEFORE).keys() for side in (baseline, candidate))


def step_change(baseline: Side, candidate: Side) -> Change:
    """A dataloader that slows on every rank leaves the device's span as it was, so the time before it counts too."""
    measure = _step_measure(baseline, candidate)
    return change("step", _longest(baseline, measure), _longest(candidate, measure))


def _step_measure(baseline: Side, candidate: Side) -> str:
    """The step from start to start, unless a side does not tell its lead-in."""
    return "length" if counts_time_before(baseline, candidate) else "span"


def _longest(side: Side, measure: str) -> float | None:
    return max(side.times(measure).values(), default=None)


def doubts(baseline: Side, candidate: Side, words: Words) -> Iterator[str]:
    """Lost data can only make a side look faster, so it matters in the candidate."""
    for run in dict.fromkeys(side.run.name for side in (baseline, candidate) if side.run.is_arriving):
        yield words("doubt_arriving", run=run)
    for name, side in (("baseline", baseline), ("candidate", candidate)):
        if not any(side.times("span").values()):
            yield words(f"doubt_untimed_{name}")
            return
    if untimed := set(candidate.ranks).difference(candidate.times("span")):
        yield words("doubt_untimed_ranks", ranks=rank_list(untimed))
    if lost := _lost_ranks(baseline, candidate):
        yield words("doubt_lost_ranks", ranks=rank_list(lost))
    if damaged := _damaged_paths(baseline, candidate):
        yield words("doubt_damaged", path=damaged[0])
    if baseline.times(_BEFORE) and candidate.times("span").keys() - candidate.times(_BEFORE).keys():
        yield words("doubt_lost_time_before")
    if not (baseline.marks_steps and candidate.marks_steps) and not _run_the_same_kernels(baseline, candidate):
        yield words("doubt_unmarked")
    if _outliers_hide_a_slowdown(baseline, candidate):
        yield words("doubt_outliers")


def _lost_ranks(baseline: Side, candidate: Side) -> set[int]:
    """The baseline's ranks that may be in the candidate's job, and have no capture there."""
    if candidate.rank is not None or baseline.rank is not None:
        return set()
    coverage = candidate.run.coverage
    lost = set(baseline.ranks).difference(candidate.ranks)
    return lost.intersection(coverage.missing_ranks) if coverage.HasField("world_size") else lost


def _damaged_paths(baseline: Side, candidate: Side) -> list[str]:
    """A file that both sides go without, as when traces are not kept, is no damage."""
    shared_gaps = {kind_of(problem.path) for problem in baseline.run.problems if _is_missing_file(problem)}
    return [
        problem.path
        for problem in candidate.run.problems
        if not (is_note(problem) or (_is_missing_file(problem) and kind_of(problem.path) in shared_gaps))
        and (candidate.rank is None or (problem.HasField("rank") and problem.rank == candidate.rank))
    ]


def _is_missing_file(problem: Problem) -> bool:
    return problem.kind == PROBLEM_KIND_MISSING_FILE


def _outliers_hide_a_slowdown(baseline: Side, candidate: Side) -> bool:
    """A warm-up step can lift the baseline's mean above a candidate whose usual step is slower."""
    measure = _step_measure(baseline, candidate)
    mean_ratio, median_ratio = (
        (_longest(candidate, each) or 0) / (_longest(baseline, each) or 1) for each in (measure, f"median_{measure}")
    )
    return median_ratio > max(mean_ratio, 1) * _HIDDEN_SLOWDOWN_RATIO


def _run_the_same_kernels(baseline: Side, candidate: Side) -> bool:
    before, after = (sum(row.calls for row in kernel_rows(side) or ()) for side in (baseline, candidate))
    return before > 0 and isclose(before, after)
