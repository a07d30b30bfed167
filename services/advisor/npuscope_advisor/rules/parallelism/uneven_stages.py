"""Pipeline stages that compute unequally long, as graph mode's step trace shows them."""

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from npuscope.model.stages import measure_stages
from npuscope.v1.diagnosis_pb2 import CAUSE_KIND_STAGE_IMBALANCE
from npuscope_advisor.framework.rule import Context, Observation, Rule
from npuscope_advisor.views.iterations import iterations


def check(context: Context) -> Iterator[Observation]:
    if not (rows := context.run.derived(iterations)) or len(stages := measure_stages(context.run, rows.ranks)) < 2:
        return
    mean_ns = fmean(stage.computing_ns for stage in stages)
    excess_ns = stages[-1].computing_ns - mean_ns
    if excess_ns > context.thresholds["excess_ratio"] * mean_ns:
        figures = {"longest_ns": stages[-1].computing_ns, "shortest_ns": stages[0].computing_ns}
        yield Observation(stages[-1].ranks, figures, np.full(context.steps.shape, excess_ns), source=None)


RULE = Rule(check, cause_kinds=(CAUSE_KIND_STAGE_IMBALANCE,))
