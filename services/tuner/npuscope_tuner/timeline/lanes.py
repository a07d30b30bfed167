"""What each rank's device did in each slice of a step. The answer's size does not grow with the events."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.errors import InvalidInputError
from npuscope.intervals import Intervals, Times
from npuscope.model.collectives.clocks import clock_offsets
from npuscope.store.run_data import RunData
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import IS_COMPUTE, KERNELS
from npuscope.tables.host import STALLS
from npuscope.tables.schema import Table
from npuscope.v1.timeline_pb2 import GetTimelineRequest, GetTimelineResponse, Lane
from npuscope_tuner.calculator import requested_step
from npuscope_tuner.timeline.scope import Window, select_ranks, share_a_clock, step_windows

_DEFAULT_SLICES = 400
_MOST_SLICES = 2_000

_SPANS = f"""
FROM (
    SELECT 'kernels' AS source, rank, start_ns, start_ns + duration_ns AS end_ns FROM kernels
    WHERE {IS_COMPUTE}
    UNION ALL SELECT 'comm_ops', rank, start_ns, start_ns + duration_ns FROM comm_ops
    UNION ALL SELECT 'stalls', rank, start_ns, start_ns + duration_ns FROM stalls
) WHERE rank IN (SELECT unnest($ranks)) AND start_ns < $end_ns AND end_ns > $start_ns
"""


def get_timeline(run: RunData, request: GetTimelineRequest) -> GetTimelineResponse:
    if request.slice_count < 0:
        raise InvalidInputError("slice_count must not be negative")
    ranks = select_ranks(run, request.ranks)
    by_rank = step_windows(run, requested_step(request))
    windows = [by_rank[rank] for rank in ranks if rank in by_rank]
    if not windows:
        return GetTimelineResponse(coverage=run.coverage)
    offsets = clock_offsets(run)
    start_ns = min(window.start_ns - offsets[window.rank] for window in windows)
    duration_ns = max(window.end_ns - offsets[window.rank] for window in windows) - start_ns
    slice_count = min(request.slice_count or _DEFAULT_SLICES, _MOST_SLICES)
    edges = start_ns + np.linspace(0, duration_ns, slice_count + 1).astype(np.int64)
    bounds = {"start_ns": min(w.start_ns for w in windows), "end_ns": max(w.end_ns for w in windows)}
    spans = run.query(_SPANS, {"ranks": ranks, **bounds}, ranks=ranks)
    lanes = [_lane(run, window, spans, edges + offsets[window.rank]) for window in windows]
    return GetTimelineResponse(
        step=windows[0].step,
        duration_ns=duration_ns,
        lanes=lanes,
        coverage=run.coverage,
        clocks_aligned=share_a_clock(run, [lane.rank for lane in lanes]),
    )


def _lane(run: RunData, window: Window, spans: pa.Table, edges: Times) -> Lane:
    """`edges` are the slices' bounds on this rank's clock."""
    own = spans.filter(pc.field("rank") == window.rank)
    inside = np.clip(edges, window.start_ns, window.end_ns)
    computing, communicating, stalled = (_union(own, table) for table in (KERNELS, COMM_OPS, STALLS))

    def ratios(intervals: Intervals, *needs: Table) -> list[float]:
        if not all(window.rank in run.ranks_with(table) for table in needs):
            return []
        return list(np.diff(intervals.covered_until(inside)) / np.maximum(np.diff(edges), 1))

    return Lane(
        rank=window.rank,
        start_ns=window.start_ns - int(edges[0]),
        end_ns=window.end_ns - int(edges[0]),
        computing_ratios=ratios(computing, KERNELS) if computing else [],
        communication_ratios=ratios(communicating - computing, COMM_OPS),
        stall_ratios=ratios(stalled - (computing | communicating), KERNELS, STALLS),
    )


def _union(spans: pa.Table, table: Table) -> Intervals:
    chosen = spans.filter(pc.field("source") == table.name)
    return Intervals.union_of(chosen["start_ns"], chosen["end_ns"])
