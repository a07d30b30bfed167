"""The order in which tables are derived."""

from collections.abc import Iterator, Sequence
from functools import cache

from npuscope.plugins import declared_in
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.steps import STEPS
from npuscope_parser.columns import as_array, by_start, extremes
from npuscope_parser.derive import summaries
from npuscope_parser.derive.activity import trace_activity
from npuscope_parser.derive.comm_ops import complete_comm_ops, name_comm_ops
from npuscope_parser.derive.fused_collectives import add_fused_collectives
from npuscope_parser.derive.stalls import find_stalls, time_op_lead_ups
from npuscope_parser.derive.step_numbers import number_steps
from npuscope_parser.derive.step_times import time_steps
from npuscope_parser.derive.summary import Summary
from npuscope_parser.derive.traffic import derive_traffic
from npuscope_parser.memory import release_memory
from npuscope_parser.readers.assembly import CaptureData

# Smaller times count from a host's start-up, and say nothing of which captures belong together.
_EARLIEST_EPOCH_NS = 10**18


def derive_all(captures: Sequence[CaptureData]) -> list[Exception | None]:
    """Takes the captures through each stage in turn. Returns what stopped each, if anything did."""
    failures: list[Exception | None] = [None] * len(captures)
    unfinished = dict(enumerate(map(_stages, captures)))
    while unfinished:
        for place, stages in list(unfinished.items()):
            try:
                next(stages)
            except StopIteration:
                del unfinished[place]
            except Exception as error:  # One bad capture must not cost the run's other ranks.
                failures[place] = error
    return failures


def _stages(data: CaptureData) -> Iterator[None]:
    if KERNELS in data.tables:
        data.tables[KERNELS] = by_start(data.tables[KERNELS])
    if HOST_SPANS in data.tables:
        # Its labels are searched a dozen times, and each search would join their dictionaries.
        data.update(HOST_SPANS, **{name: as_array(data.tables[HOST_SPANS][name]) for name in ("kind", "name")})
    for stage in (add_fused_collectives, complete_comm_ops, number_steps, name_comm_ops, derive_traffic):
        stage(data)
        yield
    activity = trace_activity(data)
    for timing in (time_steps, find_stalls, time_op_lead_ups):
        timing(data, activity)
        yield
    _find_window(data)
    for summary in all_summaries():
        if all(table in data.tables for table in summary.needs):
            release_memory()
            data.tables[summary.table] = summary.build(data, activity)
        yield


@cache
def all_summaries() -> list[Summary]:
    return declared_in(summaries, "SUMMARY", Summary)


def _find_window(data: CaptureData) -> None:
    """From the first event to the last; for a capture without event times, what its own metadata says."""
    starts = [data.get(table)["start_ns"] for table in (KERNELS, COMM_OPS, HOST_SPANS, STEPS)]
    seen = [time for column in (*starts, data.get(STEPS)["end_ns"]) for time in extremes(column) or ()]
    first_ns, last_ns = (min(seen), max(seen)) if seen and max(seen) >= _EARLIEST_EPOCH_NS else (None, None)
    start_ns = first_ns or data.facts.get("start_ns") or data.facts.get("end_ns")
    data.facts |= {"start_ns": start_ns, "end_ns": last_ns or data.facts.get("end_ns") or start_ns}
