"""Which steps an analysis covers."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from npuscope.errors import InvalidInputError, NotFoundError
from npuscope.model.arrays import Values, row_means
from npuscope.model.steps.grids import Grid, Steps
from npuscope.model.steps.window import StepWindow
from npuscope.store.run_data import RunData
from npuscope.v1.run_pb2 import StepRange

# A warm-up step takes this many times as long as the median later step, and as the longest one. A fault that
# recurs has a later step as long, so it is no warm-up.
_OVER_MEDIAN_FACTOR = 1.5
_OVER_LONGEST_FACTOR = 1.15
_LEAST_LATER_STEPS = 3
# In a warm-up, the median rank itself loses at least this share of what the worst one does.
_SHARE_OF_MOST = 0.25
_KEPT_WINDOWS = 2


def in_range(run: RunData, wanted: StepRange | None = None) -> RunData:
    """The run with only the steps of the range. Without a first or a last step, all but an evident warm-up."""
    if wanted is None or not (wanted.HasField("first") or wanted.HasField("last")):
        warm_up_count = run.derived(_count_warm_up_steps)
        return run.derived(_windows)(warm_up_count, len(run.steps), True) if warm_up_count else run
    if wanted.HasField("last") and wanted.last < wanted.first:
        raise InvalidInputError(f"the range of steps ends at {wanted.last}, before its first step {wanted.first}")
    start = int(np.searchsorted(run.steps, wanted.first))
    stop = int(np.searchsorted(run.steps, wanted.last, "right")) if wanted.HasField("last") else len(run.steps)
    if stop - start == len(run.steps):
        return run
    if start == stop:
        raise NotFoundError(f"run {run.name} has no step in that range; it has steps {run.steps[0]} to {run.steps[-1]}")
    return run.derived(_windows)(start, stop, False)


def at_step(run: RunData, step: int | None) -> RunData:
    """The run with only this step, if one is given."""
    run.select_steps(step)
    return run if step is None else in_range(run, StepRange(first=step, last=step))


def _windows(run: RunData) -> Callable[[int, int, bool], RunData]:
    """Each window has a model of its own, so only the latest are kept."""

    def window(start: int, stop: int, follows_warm_up: bool) -> RunData:
        return StepWindow.of(run, run.steps[start:stop], run.steps[:start] if follows_warm_up else ())

    return lru_cache(_KEPT_WINDOWS)(window)


def _count_warm_up_steps(run: RunData) -> int:
    """A first step's lead-in may be unknown, so the steps are also compared without theirs."""
    if len(run.steps) <= _LEAST_LATER_STEPS:
        return 0
    steps = run.derived(Steps)
    count = max(_count_long_leading(each) for each in (steps.length_ns, steps.length_ns - np.fmax(steps.lead_in_ns, 0)))
    return 0 if count and _is_down_to_a_few_ranks(steps, count) else count


def _is_down_to_a_few_ranks(steps: Steps, count: int) -> bool:
    """Every rank warms up. If most only waited in the first `count` steps, those show a fault of the others."""

    def extra_ns(times: Grid) -> Values:
        extra = row_means(times[:, :count]) - row_means(times[:, count:])
        return extra[~np.isnan(extra)]

    own_ns, in_all_ns = extra_ns(steps.computing_ns + steps.idle_ns), extra_ns(steps.length_ns).max(initial=0)
    # The first collectives also set up their links, which is no rank's own time.
    is_own_time = own_ns.max(initial=0) > in_all_ns / 2 > 0
    return bool(is_own_time and np.median(own_ns) < _SHARE_OF_MOST * own_ns.max())


def _count_long_leading(times: Grid) -> int:
    """How many of the first steps are all far longer than the later ones. They are at most a third of the steps."""
    longest = np.fmax.reduce(times, axis=0)
    for count in range(min(len(longest) // 3, len(longest) - _LEAST_LATER_STEPS), 0, -1):
        shortest, later = longest[:count].min(), longest[count:][longest[count:] > 0]
        if len(later) < _LEAST_LATER_STEPS or not shortest > _OVER_LONGEST_FACTOR * later.max():
            continue
        if shortest > _OVER_MEDIAN_FACTOR * np.median(later):
            return count
    return 0


def shared_steps(run: RunData) -> list[int]:
    """The steps to compare ranks in: those that all have, unless that loses over half of those that most have.

    In a step that a rank lacks, its lateness would pass for the others' transfer time.
    """
    exists = run.derived(Steps).exists
    counts, rank_count = exists.sum(axis=0), exists.any(axis=1).sum()
    of_all = [step for step, count in zip(run.steps, counts, strict=True) if count == rank_count]
    of_most = [step for step, count in zip(run.steps, counts, strict=True) if count > rank_count / 2] or run.steps
    return of_all if 2 * len(of_all) >= len(of_most) else of_most
