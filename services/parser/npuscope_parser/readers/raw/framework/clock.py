"""The clock of the FRAMEWORK files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.raw.arrays import Array
from npuscope_parser.readers.raw.files.folder import Problems
from npuscope_parser.readers.raw.files.metadata import NANOSECOND_MHZ, Clock, HostSetup, Window


@dataclass(frozen=True)
class Timing:
    clock: Clock
    window: Window

    def possible(self, path: Path, problems: Problems, start: Array, end: Array) -> Array:
        """Which records could have been written in this window. The others are counted as a problem."""
        fits = self.window.could_hold(self.clock, start) & self.window.could_hold(self.clock, end) & (start <= end)
        problems.count(path, "untimely_records", (~fits).sum())
        return fits


def read_timing(folder: Path, host: HostSetup | None) -> Timing:
    """CANN's constants where there are any, as they also time the launches. Otherwise torch_npu's own."""
    info = _profiler_info(folder)
    start, end = info.get("start_info", {}), info.get("end_info", {})
    counts_ticks = start.get("syscnt_enable")
    if host and counts_ticks is False:
        return Timing(host.monotonic, host.window)
    if host and (counts_ticks is None or host.clock != host.monotonic):
        return Timing(host.clock, host.window)
    try:
        end_ns = int(end["collectionTimeEnd"])
        epoch_ns = end_ns - int(end["MonotonicTimeEnd"])
        start_ns = int(start["start_monotonic"]) + epoch_ns
        monotonic = Clock(start_ns - epoch_ns, start_ns, NANOSECOND_MHZ)
        clock = Clock(int(start["start_cnt"]), start_ns, float(start["freq"])) if counts_ticks else monotonic
    except (KeyError, TypeError, ValueError) as error:
        raise InvalidInputError(phrase("no_clock")) from error
    return Timing(clock, Window(start_ns, end_ns))


def _profiler_info(folder: Path) -> dict[str, Any]:
    try:
        return read_json_object(min(folder.glob("profiler_info*.json")))
    except InvalidInputError, ValueError:
        return {}
