"""The steps and ranks over which totals may be compared. A rank with fewer steps would pass for a faster one."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any

from npuscope.model.steps.selection import shared_steps
from npuscope.store.run_data import RunData
from npuscope.tables.device import KERNELS
from npuscope.translation import Phrase
from npuscope.v1.run_pb2 import Skipped
from npuscope.wording import rank_list
from npuscope_tuner.calculator import requested_step
from npuscope_tuner.device_events import ranks_with_timeline
from npuscope_tuner.phrases import phrase, say
from npuscope_tuner.selection import IN_STEPS, selected_steps, skipped_unless

# For a query that is given `Comparison.parameters`.
IN_COMPARISON = f"{IN_STEPS} AND rank IN (SELECT unnest($ranks))"


# The ranks that have each set of steps, the commonest first. A step that was cut off before its device's work is none.
_STEP_SETS = """
SELECT steps, list(rank) AS ranks FROM (
    SELECT rank, coalesce(list(step ORDER BY step) FILTER (coalesce(start_ns, computing_ns) IS NOT NULL),
        list(step ORDER BY step)) AS steps
    FROM steps GROUP BY rank
) GROUP BY steps ORDER BY count(*) DESC, len(steps) DESC, steps
"""


@dataclass(frozen=True)
class Comparison:
    steps: list[int]
    # Each has all of those steps.
    ranks: list[int]
    # What that leaves out.
    skipped: list[Skipped] = field(default_factory=list)

    @property
    def parameters(self) -> dict[str, Any]:
        return {"steps": self.steps, "ranks": self.ranks}


def compare(run: RunData, request: Any) -> Comparison:
    """The step asked for or those of the diagnosis, on the ranks that have them all."""
    asked, sets = selected_steps(run, request), run.derived(_step_sets)
    if not sets:
        return Comparison(asked, run.ranks)
    recorded = {step for each in sets for step in each.steps}
    needed = recorded.intersection(asked)
    if len(sets) > 1 and requested_step(request) is None:
        needed.intersection_update(shared_steps(run))
        if not needed or not any(needed.issubset(each.steps) for each in sets):
            needed = set(sets[0].steps)
    ranks = sorted(rank for each in sets if needed.issubset(each.steps) for rank in each.ranks)
    reason = say("lacks_steps", request.language, steps=_name_steps(needed or asked))
    skipped = skipped_unless(ranks, run.ranks, "comparison", reason)
    if unshared := recorded.intersection(asked) - needed:
        short = [rank for each in sets if not unshared.issubset(each.steps) for rank in each.ranks]
        reason = say("unshared_steps", request.language, steps=_name_steps(unshared), ranks=short)
        skipped.append(Skipped(name="steps", reason=reason))
    return Comparison([step for step in asked if step not in unshared], ranks, skipped)


def compare_kernels(run: RunData, request: Any) -> Comparison:
    """As `compare`, without the ranks that list only some of their kernels, unless all do."""
    found = compare(run, request)
    listing = {each.rank for each in run.captures if each.count_rows([KERNELS])}.intersection(found.ranks)
    if not (partial := listing.difference(ranks_with_timeline(run))):
        return found
    if partial == listing:
        return replace(
            found, skipped=[*found.skipped, Skipped(name="kernel-totals", reason=say("all_partial", request.language))]
        )
    skipped = Skipped(name="kernel-totals", reason=say("partial_left_out", request.language), ranks=sorted(partial))
    return Comparison(found.steps, [rank for rank in found.ranks if rank not in partial], [*found.skipped, skipped])


def _step_sets(run: RunData) -> list[Any]:
    return run.rows(_STEP_SETS)


def _name_steps(steps: Collection[int]) -> Phrase:
    return phrase("steps", count=len(steps), steps=rank_list(steps))
