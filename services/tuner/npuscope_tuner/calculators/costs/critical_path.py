"""One rank's critical path."""

from typing import Any

import numpy as np
import pyarrow as pa

from npuscope.intervals import Intervals
from npuscope.store.run_data import RunData
from npuscope.v1.critical_path_pb2 import GetCriticalPathRequest, GetCriticalPathResponse, PathEvent
from npuscope_tuner.calculator import Calculator
from npuscope_tuner.device_events import walk_critical_path
from npuscope_tuner.selection import page_of, selected_steps


def get_critical_path(run: RunData, request: GetCriticalPathRequest) -> GetCriticalPathResponse:
    path = walk_critical_path(run, selected_steps(run, request), request, request.language)
    if path.events is None:
        return GetCriticalPathResponse(rank=path.rank, skipped=path.skipped)
    rows, token = page_of(run, request, path.events)
    busy, computing = _union(path.events), _union(path.events.filter(~np.asarray(path.events["is_op"])))
    return GetCriticalPathResponse(
        events=map(_event, rows),
        next_page_token=token,
        rank=path.rank,
        top_ops=map(_event, path.top_ops),
        compute_ns=computing.total,
        communication_ns=busy.total - computing.total,
        gap_ns=int((busy.starts[1:] - busy.ends[:-1]).sum()),
    )


def _union(events: pa.Table) -> Intervals:
    starts = np.asarray(events["start_ns"], np.int64)
    return Intervals.union_of(starts, starts + np.asarray(events["duration_ns"], np.int64))


def _event(row: dict[str, Any]) -> PathEvent:
    return PathEvent(**{name: row[name] for name in PathEvent.DESCRIPTOR.fields_by_name})


CALCULATOR = Calculator("GetCriticalPath", get_critical_path)
