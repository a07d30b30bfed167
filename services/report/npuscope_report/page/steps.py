"""The heat maps of ranks by steps, and each rank's breakdown as a bar."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import isnan

import numpy as np

from npuscope.wording import milliseconds
from npuscope_report.page.blocks import Block, Cell, Grid, divide, shade
from npuscope_report.step_table import PARTS, StepTable, known_mean
from npuscope_report.words import Words

_MOST_STEP_BLOCKS = 100
_MOST_COLUMNS_WITH_TEXT = 4
# The darkest shade lies at least this share of a step above the palest, so that noise stays pale.
_LEAST_RANGE_RATIO = 0.1
_NOTABLE_LEAD_IN_RATIO = 0.02


@dataclass(frozen=True)
class HeatMap:
    measure: str
    palest_ns: float
    darkest_ns: float
    grid: Grid


@dataclass(frozen=True)
class Segment:
    measure: str
    time_ns: float
    # In percent of the chart's width.
    left: float
    width: float


@dataclass(frozen=True)
class Bar:
    block: Block
    segments: list[Segment]
    # By measure; one that is unknown is absent.
    times_ns: dict[str, float]


def heat_maps(table: StepTable, rows: Sequence[Block], step_ns: float, words: Words) -> list[HeatMap]:
    measures = [part for part in PARTS if (table.grids[part] > 0).any()]
    if len(measures) < len(PARTS) and np.isnan(table.grids["idle"]).all():
        measures.insert(0, "length")
    if (table.grids["lead_in"] >= step_ns * _NOTABLE_LEAD_IN_RATIO).any():
        measures.append("lead_in")
    return [_heat_map(table, measure, rows, step_ns, words) for measure in measures]


def _heat_map(table: StepTable, measure: str, rows: Sequence[Block], step_ns: float, words: Words) -> HeatMap:
    values = table.grids[measure]
    columns = divide(table.steps, _MOST_STEP_BLOCKS)
    palest_ns = float(np.nanmin(values))
    range_ns = max(float(np.nanmax(values)) - palest_ns, step_ns * _LEAST_RANGE_RATIO)
    comparable = np.nan_to_num(values, nan=-np.inf)

    def cell(row: Block, column: Block) -> Cell:
        block = comparable[row.span, column.span]
        rank, step = divmod(int(block.argmax()), block.shape[1])
        if (time_ns := block[rank, step]) == -np.inf:
            return Cell("unknown", tooltip=words("unknown"))
        time = milliseconds(time_ns)
        return Cell(
            f"s{shade((time_ns - palest_ns) / range_ns)}",
            time.removesuffix(" ms") if len(columns) <= _MOST_COLUMNS_WITH_TEXT else "",
            words("cell", rank=row.members[rank], step=column.members[step], time=time),
        )

    cells = [[cell(row, column) for column in columns] for row in rows]
    return HeatMap(measure, palest_ns, palest_ns + range_ns, Grid(rows, columns, cells))


def rank_bars(table: StepTable, rows: Sequence[Block]) -> list[Bar]:
    longest_ns = float(np.nanmax(table.rank_means["length"]))
    bars = []
    for row in rows:
        means = {measure: float(known_mean(values[row.span])) for measure, values in table.rank_means.items()}
        times = {measure: time_ns for measure, time_ns in means.items() if not isnan(time_ns)}
        parts = {part: times[part] for part in PARTS if part in times}
        if len(parts) < len(PARTS) and "length" in times:
            parts["unknown"] = times["length"] - sum(parts.values())
        bars.append(Bar(row, stack(parts, longest_ns), times))
    return bars


def stack(times_ns: Mapping[str, float], whole_ns: float) -> list[Segment]:
    segments, left = [], 0.0
    for measure, time_ns in times_ns.items():
        width = max(100 * time_ns / whole_ns, 0)
        segments.append(Segment(measure, time_ns, round(left, 2), round(width, 2)))
        left += width
    return segments
