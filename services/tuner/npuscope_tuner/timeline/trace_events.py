"""One rank's events in Chrome's trace format: a process, with a thread per lane."""

import heapq
from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import orjson
import pyarrow as pa

from npuscope import engine
from npuscope.intervals import Times
from npuscope.store.run_data import RunData

_BATCH_EVENTS = 10_000

# The order is total, so that every replica cuts a trace into the same pages.
_EVENTS = """
SELECT dense_rank() OVER (ORDER BY place, lane) AS lane_index, start_ns, -duration_ns AS longest_first,
    * EXCLUDE (rank, place, start_ns)
FROM (
    SELECT 0 AS place, concat_ws(' ', 'Compute', 'stream ' || stream) AS lane, 'kernel' AS category,
        rank, name, start_ns, duration_ns, step, op_type, input_shapes, input_dtypes
    FROM kernels
    UNION ALL BY NAME
    SELECT 1 AS place, concat_ws(' ', 'Communication', right(group_key, 3)) AS lane, 'communication' AS category,
        rank, name, start_ns, duration_ns, step, op_type, size_bytes
    FROM comm_ops
    UNION ALL BY NAME
    SELECT 2 AS place, concat_ws(' ', 'HCCL tasks', right(op.group_key, 3), 'plane ' || plane) AS lane,
        'task' AS category, rank, task.name, task.start_ns, task.duration_ns, task.size_bytes, peer_rank
    FROM comm_tasks task LEFT JOIN comm_ops op USING (rank, op_index)
    LEFT JOIN (SELECT * RENAME (rank AS peer_rank) FROM group_members) member
        ON member.group_key = op.group_key AND member.local_rank = task.peer
    UNION ALL BY NAME
    SELECT 3 AS place, concat_ws(' ', 'Host', 'thread ' || thread, kind) AS lane, 'host' AS category,
        rank, name, start_ns, duration_ns, input_shapes, input_dtypes, stack
    FROM host_spans
) WHERE rank = $rank AND start_ns < $end_ns AND start_ns + duration_ns > $start_ns AND duration_ns >= 0
ORDER BY ALL
"""

# Microseconds are written from decimals, which keep every nanosecond. A merge patch drops the null arguments.
_AS_JSON = r"""
SELECT concat(
    E',\n{"ph":"X","pid":', $pid, ',"tid":', thread_id, ',"ts":', (start_ns - $origin_ns) * 0.001,
    ',"dur":', duration_ns * 0.001, ',"cat":"', category, '","name":', to_json(coalesce(name, '')), ',"args":',
    json_merge_patch(
        '{}', to_json(struct_pack(step, op_type, input_shapes, input_dtypes, size_bytes, peer_rank, stack))
    ),
    '}'
) FROM events
"""
# Perfetto takes process and thread 0 for the kernel's idle task, and a thread's number for unique across processes.
_THREADS_PER_RANK = 100_000


def rank_events(run: RunData, rank: int, pid: int, bounds: tuple[int, int], origin_ns: int) -> Iterator[bytes]:
    """The JSON objects, apart by commas, of the events within `bounds`. Times are on the rank's own clock."""
    events = run.query(_EVENTS, {"rank": rank, "start_ns": bounds[0], "end_ns": bounds[1]}, ranks=[rank])
    # Perfetto prints the pid after the name, where it could pass for a part of the rank.
    yield orjson.dumps({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": f"[Rank {rank}]"}})
    yield b",\n" + orjson.dumps({"ph": "M", "name": "process_sort_index", "pid": pid, "args": {"sort_index": pid}})
    thread_ids = np.empty(len(events), np.int64)
    next_id = pid * _THREADS_PER_RANK
    lane_starts = np.unique(events["lane_index"], return_index=True)[1].tolist()
    for first, last in pairwise([*lane_starts, len(events)]):
        lane = events[first:last]
        starts = lane["start_ns"].to_numpy()
        is_host = lane["category"][0].as_py() == "host"
        rows = np.zeros_like(starts) if is_host else _rows_apart(starts, starts + lane["duration_ns"].to_numpy())
        thread_ids[first:last] = next_id + rows
        for _ in range(rows.max() + 1):
            name = {"name": lane["lane"][0].as_py()}
            yield b",\n" + orjson.dumps({"ph": "M", "name": "thread_name", "pid": pid, "tid": next_id, "args": name})
            next_id += 1
    with engine.cursor() as cursor:
        cursor.register("events", events.append_column("thread_id", pa.array(thread_ids)))
        lines = cursor.sql(_AS_JSON, params={"pid": pid, "origin_ns": origin_ns})
        for batch in lines.to_arrow_reader(_BATCH_EVENTS):
            yield "".join(batch.column(0).to_pylist()).encode()


def _rows_apart(starts: Times, ends: Times) -> Times:
    """A row for each event, such that none overlap in one. Perfetto expects a thread's slices to nest, as calls do."""
    rows = np.zeros_like(starts)
    if (starts[1:] >= ends[:-1]).all():
        return rows
    busy: list[tuple[int, int]] = []
    for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        rows[index] = row = heapq.heappop(busy)[1] if busy and busy[0][0] <= start else len(busy)
        heapq.heappush(busy, (end, row))
    return rows
