"""The chip and the clocks of a PROF folder."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase, reason_of
from npuscope_parser.readers.json_file import read_json_object
from npuscope_parser.readers.raw.arrays import Array
from npuscope_parser.readers.raw.files.folder import Folder
from npuscope_parser.readers.text.device_info import CHIP_NAMES
from npuscope_parser.readers.values import NS_PER_US

# A counter at this rate counts nanoseconds.
NANOSECOND_MHZ = 1000.0
# How far outside the profiling window a record may lie before its time counts as damaged.
_WINDOW_SLACK_NS = 60 * 10**9
# The window of a capture that does not say when it ended.
_LONGEST_WINDOW_NS = 7 * 86_400 * 10**9


@dataclass(frozen=True)
class Chip:
    name: str
    # Whether its scheduler logs in the newer format, which has contexts.
    has_stars: bool
    # Whether cube and vector units are cores of their own.
    has_split_cores: bool


_CHIPS = (
    Chip("Ascend910A", has_stars=False, has_split_cores=False),
    Chip("Ascend310P", has_stars=False, has_split_cores=False),
    Chip("Ascend910B", has_stars=True, has_split_cores=True),
    Chip("Ascend310B", has_stars=True, has_split_cores=False),
)


@dataclass(frozen=True)
class Clock:
    """Turns a counter's ticks into Unix time."""

    anchor_tick: int
    anchor_ns: int
    mhz: float

    def to_ns(self, ticks: Array) -> Array:
        # Only the difference is scaled, as a double cannot hold Unix nanoseconds.
        return self.durations(ticks - self.anchor_tick) + self.anchor_ns

    def durations(self, ticks: Array) -> Array:
        """Damaged ticks come out as impossible times, and not as an overflow."""
        return np.asarray(np.rint(ticks * (NS_PER_US / self.mhz)).clip(-(2**62), 2**62), np.int64)

    def to_tick(self, time_ns: int) -> int:
        return self.anchor_tick + round((time_ns - self.anchor_ns) * self.mhz / NS_PER_US)


@dataclass(frozen=True)
class Window:
    start_ns: int
    end_ns: int | None

    def could_hold(self, clock: Clock, ticks: Array) -> Array:
        end_ns = self.end_ns or self.start_ns + _LONGEST_WINDOW_NS
        first, last = clock.to_tick(self.start_ns - _WINDOW_SLACK_NS), clock.to_tick(end_ns + _WINDOW_SLACK_NS)
        return (ticks >= first) & (ticks <= last)


@dataclass(frozen=True)
class HostSetup:
    # The stamps of CANN's records.
    clock: Clock
    # CLOCK_MONOTONIC_RAW.
    monotonic: Clock
    window: Window


@dataclass(frozen=True)
class DeviceSetup:
    chip: Chip
    device_id: int
    clock: Clock
    window: Window
    cube_core_count: int
    vector_core_count: int
    nominal_mhz: float
    level: int | None
    # The event in each of the eight counters; empty where counters are not read per task.
    cube_events: tuple[int, ...]
    vector_events: tuple[int, ...]


def read_chip(folder: Folder) -> Chip:
    version = str(_json(folder, "info.json").get("platform_version"))
    name = CHIP_NAMES.get(version)
    if chip := next((chip for chip in _CHIPS if chip.name == name), None):
        return chip
    raise InvalidInputError(phrase("undecodable_chip", chip=name or phrase("unknown_chip"), version=version[:20]))


def read_host_setup(folder: Folder) -> HostSetup:
    with _complete(folder):
        monotonic, mhz = _monotonic_clock(folder), _host_mhz(folder)
        clock = Clock(_start_log(folder, "host")["cntvct"], _anchor_ns(folder, monotonic), mhz) if mhz else monotonic
        return HostSetup(clock, monotonic, _window(folder, monotonic))


def read_device_setup(folder: Folder) -> DeviceSetup:
    with _complete(folder):
        monotonic, device = _monotonic_clock(folder), _json(folder, "info.json")["DeviceInfo"][0]
        sample = _json(folder, "sample.json") if folder.has("sample.json") else {}
        level = re.search(r"\d", str(sample.get("prof_level") or sample.get("profLevel")))
        if not (mhz := float(device["hwts_frequency"])) > 0:
            raise ValueError(phrase("no_frequency"))
        return DeviceSetup(
            chip=read_chip(folder),
            device_id=int(folder.name.rpartition("_")[2]),
            clock=Clock(_start_log(folder, "dev")["cntvct"], _anchor_ns(folder, monotonic), mhz),
            window=_window(folder, monotonic),
            cube_core_count=int(device.get("ai_core_num") or 0),
            vector_core_count=int(device.get("aiv_num") or 0),
            nominal_mhz=float(device.get("aic_frequency") or 0),
            level=int(level[0]) if level else None,
            cube_events=_events(sample, "ai_core"),
            vector_events=_events(sample, "aiv"),
        )


@contextmanager
def _complete(folder: Folder) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        raise InvalidInputError(phrase("incomplete_metadata", folder=folder.name, reason=reason_of(error))) from error


def _json(folder: Folder, name: str) -> dict[str, Any]:
    path = folder.file(name)
    try:
        return read_json_object(path)
    except InvalidInputError as error:
        reason = phrase("unreadable_metadata", name=f"{folder.name}/{path.name}", reason=reason_of(error))
        raise InvalidInputError(reason) from error


def _monotonic_clock(folder: Folder) -> Clock:
    start = _json(folder, "start_info")
    return Clock(int(start["clockMonotonicRaw"]), int(start["collectionTimeBegin"]) * NS_PER_US, NANOSECOND_MHZ)


def _window(folder: Folder, monotonic: Clock) -> Window:
    try:
        length_ns = int(_json(folder, "end_info")["clockMonotonicRaw"]) - monotonic.anchor_tick
    except InvalidInputError, KeyError, ValueError:
        return Window(monotonic.anchor_ns, None)
    return Window(monotonic.anchor_ns, monotonic.anchor_ns + length_ns)


def _host_mhz(folder: Folder) -> float:
    """0 where the host stamps its records in monotonic nanoseconds."""
    processors = _json(folder, "info.json")["CPU"] or [{}]
    return float(processors[0].get("Frequency") or 0)


def _anchor_ns(folder: Folder, monotonic: Clock) -> int:
    """The moment at which both counters were read."""
    log = _start_log(folder, "host")
    delay_ns = round(log.get("cntvct_diff", 0) * NS_PER_US / (_host_mhz(folder) or NANOSECOND_MHZ))
    return log["clock_monotonic_raw"] + delay_ns - monotonic.anchor_tick + monotonic.anchor_ns


def _start_log(folder: Folder, side: str) -> dict[str, int]:
    text = folder.file(f"{side}_start.log").read_text(errors="replace")
    return {key: int(value) for key, value in re.findall(r"\b(\w+): *(\d+)", text)}


def _events(sample: dict[str, Any], core: str) -> tuple[int, ...]:
    if sample.get(f"{core}_profiling_mode") != "task-based":
        return ()
    return tuple(int(event, 16) for event in sample.get(f"{core}_profiling_events", "").split(",") if event)
