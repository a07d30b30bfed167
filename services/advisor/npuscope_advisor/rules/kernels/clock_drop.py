"""AI cores that compute below their rated clock."""

from collections.abc import Iterator

from npuscope.model.replay.sources import COMPUTE
from npuscope.tables.device import FREQUENCIES
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_SLOW_COMPUTE
from npuscope_advisor.framework.needs import TIMELINE
from npuscope_advisor.framework.rule import Context, Need, Observation, Rule
from npuscope_advisor.views.rows import Rows

_CLOCKS = """
WITH rated AS (
    SELECT rank, coalesce(nominal_mhz, max(highest_mhz) OVER (PARTITION BY chip)) AS rated_mhz
    FROM ranks JOIN (SELECT rank, max(clock_mhz) AS highest_mhz FROM frequencies GROUP BY rank) USING (rank)
)
SELECT rank, step, clock_mhz || ' MHz' AS name, computing_ns AS total_ns, clock_mhz, rated_mhz
FROM clock_sums JOIN rated USING (rank) WHERE clock_mhz > 0 AND clock_mhz < rated_mhz
"""


def check(context: Context) -> Iterator[Observation]:
    steps, slow = context.steps, Rows.query(context.run, _CLOCKS)
    lost_ns = slow.grid(slow["total_ns"] * (1 - slow["clock_mhz"] / slow["rated_mhz"]))
    ranks = steps.ranks_over(lost_ns, context.thresholds["drop_ratio"], of=steps.computing_ns)
    if slow := slow.of_ranks(ranks):
        figures = {
            "lowest_mhz": slow["clock_mhz"].min(),
            "rated_mhz": slow["rated_mhz"].max(),
            "lost_ns": steps.mean(lost_ns, ranks),
        }
        yield Observation(ranks, figures, lost_ns, examples=slow.examples(ranks), is_prominent=True, source=COMPUTE)


RULE = Rule(
    check,
    needs=(Need("clock", lambda run: run.ranks_with(FREQUENCIES)), TIMELINE),
    ascend_only=True,
    cause_kinds=(CAUSE_KIND_SLOW_COMPUTE,),
)
