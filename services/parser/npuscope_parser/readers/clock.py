"""The clock of a chip that has several dies, as the Ascend 950 has."""

import numpy as np
import pyarrow as pa

from npuscope.tables.device import FREQUENCIES
from npuscope_parser.columns import by_start, to_numpy


def chip_clock(samples: pa.Table) -> pa.Table:
    """The slowest die's clock at each sample, since a kernel ends when its last block does.

    `samples` has `start_ns`, `clock_mhz` and `die`, which is null on a chip that reports one clock.
    """
    samples = by_start(samples)
    dies, clocks = to_numpy(samples["die"]), to_numpy(samples["clock_mhz"])
    if len(np.unique(dies)) == 1:
        return FREQUENCIES.of(samples.select(["start_ns", "clock_mhz"]))
    slowest = clocks
    for die in np.unique(dies):
        latest_row = np.maximum.accumulate(np.where(dies == die, np.arange(len(dies)), -1))
        slowest = np.where(latest_row >= 0, np.minimum(slowest, clocks[latest_row]), slowest)
    return FREQUENCIES.of({"start_ns": samples["start_ns"], "clock_mhz": pa.array(slowest, mask=slowest < 0)})
