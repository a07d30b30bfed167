"""The longest step as one stacked area chart per rank."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from math import floor, log10

import numpy as np

from npuscope.v1.report_pb2 import Report
from npuscope.v1.timeline_pb2 import GetTimelineResponse, Lane
from npuscope_report.page.blocks import blamed_ranks

# A lane's drawing is 0 to 100 across, and this high.
_LANE_HEIGHT = 20
_MOST_TICKS = 8
_MOST_LANES = 24
_LANES_PER_CAUSE = 4
_MOST_UNCAPTURED_LANES = 4


@dataclass(frozen=True)
class Area:
    measure: str
    path: str


@dataclass(frozen=True)
class LaneDrawing:
    rank: int
    is_blamed: bool
    # Back to front. None for a rank that was not captured.
    areas: list[Area] | None


@dataclass(frozen=True)
class Tick:
    time_ns: float
    left: float


@dataclass(frozen=True)
class TimelineChart:
    step: int
    is_aligned: bool
    lanes: list[LaneDrawing]
    captured_count: int
    ticks: list[Tick]
    height: int = _LANE_HEIGHT


def telling_ranks(report: Report) -> list[int]:
    """The ranks for a timeline: some of each cause's, with those beside them, and an even sample of the job."""
    captured = list(report.coverage.ranks)
    blamed = [rank for cause in report.causes for rank in cause.ranks[:_LANES_PER_CAUSE]][: _MOST_LANES // 3]
    beside = [rank + step for rank in blamed for step in (-1, 1)]
    chosen = set(captured).intersection(blamed + beside)
    others = [rank for rank in captured if rank not in chosen]
    if room := min(_MOST_LANES - len(chosen), len(others)):
        chosen.update(others[place * len(others) // room] for place in range(room))
    return sorted(chosen)


def timeline_chart(step: GetTimelineResponse, report: Report) -> TimelineChart | None:
    if not step.lanes:
        return None
    blamed = blamed_ranks(report.causes)
    lanes = [LaneDrawing(lane.rank, lane.rank in blamed, _areas(lane, step.duration_ns)) for lane in step.lanes]
    uncaptured = sorted(blamed.difference(report.coverage.ranks))[:_MOST_UNCAPTURED_LANES]
    lanes += [LaneDrawing(rank, True, None) for rank in uncaptured]
    lanes.sort(key=lambda lane: lane.rank)
    return TimelineChart(step.step, step.clocks_aligned, lanes, len(step.lanes), _ticks(step.duration_ns))


def _areas(lane: Lane, duration_ns: int) -> list[Area]:
    """Each area is drawn up to the top of its layer, and those below it are drawn over it."""
    layers = {
        "computing": lane.computing_ratios,
        "exposed_communication": lane.communication_ratios,
        "stall": lane.stall_ratios,
    }
    known = {measure: list(ratios) for measure, ratios in layers.items() if ratios}
    tops = np.cumsum(list(known.values()), axis=0)
    areas = [
        Area(measure, _outline(top.tolist()))
        for measure, top in zip(known, tops, strict=True)
        if _shows(known[measure])
    ]
    left, right = (100 * time_ns / duration_ns for time_ns in (lane.start_ns, lane.end_ns))
    rest = "idle" if lane.computing_ratios and lane.communication_ratios else "unknown"
    return [Area(rest, f"M{left:.2f} 0H{right:.2f}V{_LANE_HEIGHT}H{left:.2f}z"), *reversed(areas)]


def _shows(ratios: Sequence[float]) -> bool:
    return round(max(ratios) * _LANE_HEIGHT) > 0


def _outline(ratios: Sequence[float]) -> str:
    path, slices_done = [f"M0 {_LANE_HEIGHT}"], 0
    for top, alike in groupby(_LANE_HEIGHT - round(ratio * _LANE_HEIGHT) for ratio in ratios):
        slices_done += len(list(alike))
        path.append(f"V{top}H{100 * slices_done / len(ratios):.5g}")
    return "".join(path) + f"V{_LANE_HEIGHT}z"


def _ticks(duration_ns: int) -> list[Tick]:
    decade = 10 ** floor(log10(duration_ns / _MOST_TICKS))
    stride = next(decade * factor for factor in (1, 2, 5, 10) if duration_ns / (decade * factor) <= _MOST_TICKS)
    # The last label needs room to its right.
    times = np.arange(0, duration_ns * 0.95, stride).tolist()
    return [Tick(time_ns, round(100 * time_ns / duration_ns, 2)) for time_ns in times]
