"""Chooses the steps to compare. In a step that a rank lacks, its lateness would pass for the others' transfer time."""

from npuscope.store.run_data import RunData
from npuscope_tuner.diagnosis.limits import Limit
from npuscope_tuner.diagnosis.prose import sentence

_SHARES = """
SELECT step, count(*) / (SELECT count(DISTINCT rank) FROM steps) AS share FROM steps GROUP BY step ORDER BY step
"""
_SHORT_RANKS = """
SELECT rank FROM steps GROUP BY rank HAVING count_if(step IN (SELECT unnest($steps))) < len($steps) ORDER BY rank
"""


def choose_steps(run: RunData) -> tuple[list[int], list[Limit]]:
    """Those that every rank has, unless that loses over half of those that most ranks have."""
    shares = run.rows(_SHARES)
    of_all = [row.step for row in shares if row.share == 1]
    of_most = [row.step for row in shares if row.share > 1 / 2] or run.steps
    steps = of_all if 2 * len(of_all) >= len(of_most) else of_most
    limits = []
    if steps != run.steps:
        reason = sentence("skip_steps", count=len(steps), total=len(run.steps))
        limits.append(Limit("steps", reason, hides_ranks=True, in_verdict=True))
    if steps != of_all:
        short = [row.rank for row in run.rows(_SHORT_RANKS, {"steps": steps})]
        limits.append(Limit("steps", sentence("skip_short", ranks=short), short, hides_ranks=True, in_verdict=True))
    return steps, limits
