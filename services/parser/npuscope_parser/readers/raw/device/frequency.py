"""The AI core's clock over time."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from npuscope.tables.device import FREQUENCIES
from npuscope_parser.readers.raw.arrays import Array, Columns, pick
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.files.folder import Folder
from npuscope_parser.readers.raw.files.metadata import DeviceSetup

_FREQUENCY, _LAST_KIND = 0, 2
_HIGHEST_MHZ = 10_000


@dataclass(frozen=True)
class Frequencies(Columns):
    tick: Array
    mhz: Array

    def at(self, ticks: Array, nominal_mhz: float) -> Array:
        return pick(self.mhz.astype(float), np.searchsorted(self.tick, ticks, side="right") - 1, nominal_mhz)

    def table(self, setup: DeviceSetup) -> pa.Table:
        """The device also hands over old readings, of which the last still holds when the window opens."""
        times, opening_ns = setup.clock.to_ns(self.tick), setup.window.start_ns
        first = max(int(np.searchsorted(times, opening_ns, side="right")) - 1, 0)
        return FREQUENCIES.of({"start_ns": np.maximum(times[first:], opening_ns), "clock_mhz": self.mhz[first:]})


def read_frequencies(folder: Folder, setup: DeviceSetup) -> Frequencies:
    """None at all if any reading is 0, which is how a chip that cannot measure its clock reports."""
    ticks, values = [], []
    for layout in layouts.POWER_LOGS:
        stream = folder.read(layout)
        records = stream.records
        known = (records["kind"] <= _LAST_KIND) & (records["count"] <= layouts.FREQUENCIES_PER_RECORD)
        counts = np.where(known & (records["kind"] == _FREQUENCY), records["count"], 0)
        readings = records["readings"][np.arange(layouts.FREQUENCIES_PER_RECORD) < counts[:, None]]
        is_old = (readings["tick"] >= 0) & (readings["tick"] < setup.clock.anchor_tick)
        is_timely = is_old | setup.window.could_hold(setup.clock, readings["tick"])
        possible = is_timely & (readings["value"] <= _HIGHEST_MHZ)
        folder.problems.count(stream.path, "unknown_records", (~known).sum())
        folder.problems.count(stream.path, "impossible_readings", (~possible).sum())
        ticks.append(readings["tick"][possible])
        values.append(readings["value"][possible])
    found = Frequencies(np.concatenate(ticks), np.concatenate(values))
    return found[np.argsort(found.tick, kind="stable") if found.mhz.all() else np.empty(0, np.int64)]
