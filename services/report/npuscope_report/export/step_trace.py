"""cluster_step_trace_time.csv"""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable

from npuscope.escaping import as_cells
from npuscope.rpc.fields import field_or_none
from npuscope.v1.breakdown_pb2 import StepBreakdown
from npuscope.v1.parallelism_pb2 import ParallelTimes
from npuscope_report.export.source import Source

# In microseconds, by column.
Times = dict[str, float | None]
_AXES = ("dp", "pp", "tp")


def step_trace_rows(source: Source) -> list[list[object]]:
    """The header comes first."""
    strategy = source.ask("GetParallelStrategy")
    parallel = {(row.rank, row.step): row for row in source.ask("ListParallelTimes").times}
    places = {place.rank: [field_or_none(place, axis) for axis in _AXES] for place in strategy.places}
    axes = _AXES if all(None not in place for place in places.values()) else ()
    steps: dict[int, dict[int, Times]] = defaultdict(dict)
    for row in source.ask("ListSteps").steps:
        steps[row.step][row.rank] = _times(row, parallel[row.rank, row.step])
    columns = list(_times(StepBreakdown(), ParallelTimes()))
    rows: list[list[object]] = [["Step", "Type", "Index", *columns, *(f"{axis.upper()} Index" for axis in axes)]]
    for step, ranks in sorted(steps.items()):
        rows += [[step, "rank", rank, *times.values(), *places[rank][: len(axes)]] for rank, times in ranks.items()]
        for stage in strategy.stages:
            members = [ranks[rank] for rank in stage.ranks if rank in ranks]
            longest = [_longest(times[column] for times in members) for column in columns]
            rows.append([step, "stage", str(tuple(stage.ranks)), *longest, *["NA"] * len(axes)])
    return rows


def step_trace_csv(rows: Iterable[list[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_cells, rows))
    return text.getvalue()


def _times(step: StepBreakdown, parallel: ParallelTimes) -> Times:
    communication, exposed = field_or_none(step, "communication_ns"), field_or_none(step, "exposed_communication_ns")
    bubble = field_or_none(parallel, "bubble_ns")
    nanoseconds = {
        "Computing": field_or_none(step, "computing_ns"),
        "Communication(Not Overlapped)": exposed,
        "Overlapped": _difference(communication, exposed),
        "Communication": communication,
        "Free": field_or_none(step, "free_ns"),
        "Stage": _difference(field_or_none(step, "duration_ns"), bubble),
        "Bubble": bubble,
        "Communication(Not Overlapped and Exclude Receive)": _difference(exposed, bubble),
        "Preparing": field_or_none(step, "preparing_ns"),
    }
    return {column: None if time is None else time / 1_000 for column, time in nanoseconds.items()}


def _difference(whole: int | None, part: int | None) -> int | None:
    return None if whole is None or part is None else whole - part


def _longest(times: Iterable[float | None]) -> float | None:
    return max((time for time in times if time is not None), default=None)
