"""Splits each step's compute by the clock that it ran at. An idle device lowers its clock at no cost."""

import numpy as np
import pyarrow as pa

from npuscope.tables.device import FREQUENCIES, KERNELS
from npuscope.tables.device_summaries import CLOCK_SUMS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import aggregate, by_start, take, to_numpy
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.summaries._timeline import timed_steps
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData


def build(data: CaptureData, activity: Activity | None) -> pa.Table:
    samples = by_start(data.tables[FREQUENCIES].select(["start_ns", "clock_mhz"]).drop_null())
    steps, step_starts, step_ends = timed_steps(data.tables[STEPS])
    if not activity or not len(samples) or not len(steps):
        return CLOCK_SUMS.empty()
    changes = to_numpy(samples["start_ns"])
    cuts = np.unique(np.concatenate([changes, step_starts, step_ends]))
    sample, step = (np.searchsorted(times, cuts[:-1], side="right") - 1 for times in (changes, step_starts))
    computing = activity.computing.covered(cuts[:-1], cuts[1:])
    known = (sample >= 0) & (step >= 0) & (cuts[1:] <= step_ends[step]) & (computing > 0)
    pieces = {
        "step": take(steps["step"], step[known]),
        "clock_mhz": take(samples["clock_mhz"], sample[known]),
        "computing_ns": computing[known],
    }
    return CLOCK_SUMS.of(aggregate(pa.table(pieces), ["step", "clock_mhz"], computing_ns="sum"))


SUMMARY = Summary(CLOCK_SUMS, needs=(FREQUENCIES, KERNELS, STEPS), build=build)
