"""One rank's kernels and communication ops, and the critical path through them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from npuscope.intervals import Intervals, Times
from npuscope.store.run_data import RunData
from npuscope.tables.device import IS_COMPUTE, KERNELS
from npuscope.tables.device_summaries import IDLE_GAPS
from npuscope.v1.run_pb2 import Skipped
from npuscope_tuner.listings import listing
from npuscope_tuner.phrases import say
from npuscope_tuner.selection import selected_rank, top_count

_DEFAULT_TOP_COUNT = 5
# A kernel that starts this soon after the one before it on its stream was waiting for that one.
_BACK_TO_BACK_NS = 1_000

# Kernels that carry out a collective are covered by its op.
_EVENTS = f"""
SELECT *, dense_rank() OVER (ORDER BY is_op, stream, lane_name) AS lane FROM (
    SELECT name, step, NULL AS group_key, start_ns, duration_ns, false AS is_op, false AS is_p2p,
        stream, core AS lane_name
    FROM kernels WHERE {IS_COMPUTE}
    UNION ALL
    SELECT name, step, group_key, start_ns, duration_ns, true, coalesce(is_p2p, false), stream, group_key
    FROM comm_ops WHERE rank = $rank
) WHERE start_ns IS NOT NULL AND duration_ns IS NOT NULL ORDER BY start_ns + duration_ns, start_ns, name
"""


@dataclass(frozen=True, eq=False)
class DeviceEvents:
    # In order of end.
    events: pa.Table

    @staticmethod
    def of(run: RunData, rank: int) -> DeviceEvents:
        return DeviceEvents(run.query(_EVENTS, {"rank": rank}, ranks=[rank]))

    @cached_property
    def starts(self) -> Times:
        return np.asarray(self.events["start_ns"], np.int64)

    @cached_property
    def ends(self) -> Times:
        return self.starts + np.asarray(self.events["duration_ns"], np.int64)

    @cached_property
    def busy(self) -> Intervals:
        return Intervals.union_of(self.starts, self.ends)

    def within(self, steps: Sequence[int]) -> DeviceEvents:
        return DeviceEvents(self.events.filter(np.isin(np.asarray(self.events["step"].fill_null(-1)), steps)))

    def critical_path(self) -> pa.Table:
        """Back from the event that ends last. An op has `serial_ns`: how long nothing else ran beside it."""
        before = self._predecessors().tolist()
        path, event = [], len(before) - 1
        while event >= 0:
            path.append(event)
            event = before[event]
        rows = np.array(path[::-1], np.int64)
        starts, ends = self.starts[rows], self.ends[rows]
        serial = ends - starts - self._shared().covered(starts, ends)
        events = self.events.take(rows)
        return events.append_column("serial_ns", pa.array(serial, mask=~np.asarray(events["is_op"], bool)))

    def _predecessors(self) -> NDArray[np.int64]:
        """Each comes earlier in the table than its event, or is -1, so a walk always ends."""
        position, lanes = np.arange(len(self.events)), np.asarray(self.events["lane"], np.int64)
        last_ended = np.minimum(np.searchsorted(self.ends, self.starts, side="right"), position) - 1
        by_lane = np.argsort(lanes, kind="stable")
        earlier, later = by_lane[:-1], by_lane[1:]
        follows = (lanes[earlier] == lanes[later]) & (self.starts[later] - self.ends[earlier] <= _BACK_TO_BACK_NS)
        follows &= self.starts[earlier] <= self.starts[later]
        last_ended[later[follows]] = earlier[follows]
        return last_ended

    def _shared(self) -> Intervals:
        """When two or more events ran at once."""
        order = np.argsort(self.starts, kind="stable")
        starts, ends = self.starts[order], self.ends[order]
        return Intervals.union_of(starts[1:], np.minimum(ends[1:], np.maximum.accumulate(ends)[:-1]))


@dataclass(frozen=True)
class CriticalPath:
    rank: int | None
    # None where no path can be walked.
    events: pa.Table | None
    top_ops: list[dict[str, Any]]
    skipped: list[Skipped]


def ranks_with_timeline(run: RunData) -> list[int]:
    """Missing kernels would pass for gaps, so the parser lists idle gaps only for a whole timeline."""
    return [each.rank for each in run.captures if each.count_rows([KERNELS]) and each.count_rows([IDLE_GAPS])]


def walk_critical_path(run: RunData, steps: Sequence[int], request: Any, language: int) -> CriticalPath:
    """`request` has a `rank` and a `top_count`."""
    count, able, rank = top_count(request, _DEFAULT_TOP_COUNT), ranks_with_timeline(run), selected_rank(run, request)
    if rank is None:
        rank = min(able, default=None)
    if rank not in able or not len(events := listing(run, _walk, rank, steps)):
        return CriticalPath(rank, None, [], [Skipped(name="critical-path", reason=say("no_timeline", language))])
    is_candidate = (np.asarray(events["serial_ns"].fill_null(0)) > 0) & ~np.asarray(events["is_p2p"])
    top_ops = events.filter(is_candidate).sort_by([("serial_ns", "descending")])[:count]
    return CriticalPath(rank, events, top_ops.to_pylist(), [])


def _walk(run: RunData, rank: int, steps: Sequence[int]) -> pa.Table:
    """Empty where the steps have no kernel, as every op would then seem serial."""
    found = DeviceEvents.of(run, rank).within(steps)
    return found.events[:0] if np.asarray(found.events["is_op"], bool).all() else found.critical_path()
