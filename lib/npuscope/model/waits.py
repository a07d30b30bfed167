"""Splits each communication op into waiting and transfer.

An op waits until the last member of its collective arrives, and transfers from then on. A member that was not captured
may come at any time. There, the op transfers for no longer than its recorded transfers take, and waits for the rest.
For example, an all-reduce lasts 103 ms on the only captured member, and its packets take 5 ms: it waits for 98.
"""

import numpy as np
import pyarrow as pa

from npuscope.model.arrays import Flags, Values
from npuscope.model.job import Job, job_of
from npuscope.store.run_data import RunData

# Packets run side by side, so their summed time is only a bound. The export's transit time is closer, unless it is
# from a plane that carried next to nothing.
_OP_WAITS = """
WITH moving AS (SELECT rank, op_index, sum(duration_ns) AS moving_ns FROM comm_sizes GROUP BY ALL), ops AS (
    SELECT *, least(moving_ns, CASE WHEN 16 * transit_ns >= moving_ns THEN transit_ns END) AS recorded_ns,
        least(duration_ns - arrival_wait_ns,
            CASE WHEN is_whole IS NOT TRUE AND recorded_ns IS NOT NULL THEN least(recorded_ns, duration_ns) END
        )::BIGINT AS transfer_ns
    FROM comm_ops LEFT JOIN moving USING (rank, op_index) LEFT JOIN matched USING (rank, op_index)
)
SELECT rank, step, op_index, op_type, group_key, is_p2p, instance, duration_ns, duration_ns - transfer_ns AS wait_ns,
    transfer_ns, 1 - coalesce(overlapped_ns / nullif(duration_ns, 0), 0) AS exposed_ratio
FROM ops
"""


def op_waits(run: RunData) -> pa.Table:
    """The view `op_waits`. Get it through `run.derived`."""
    job, none = job_of(run), np.zeros(0, np.int64)
    matched = {
        "rank": job.ops.rank if job else none,
        "op_index": job.ops.op_index if job else none,
        "instance": job.instances.instance if job else none,
        "arrival_wait_ns": job.wait.astype(np.int64) if job else none,
        "is_whole": _is_whole(job) if job else none.astype(bool),
    }
    with run.cursor(_OP_WAITS) as cursor:
        cursor.register("matched", pa.table(matched))
        return cursor.sql(_OP_WAITS).to_arrow_table()


def unattributed_waits(job: Job) -> Values:
    """Per op: the waiting that only its recorded transfers show, and so leads to no rank in particular."""
    if _is_whole(job).all():
        return np.zeros(len(job.ops))
    rows = job.run.derived(op_waits)
    rows = rows.filter(rows["instance"].is_valid()).sort_by([("rank", "ascending"), ("op_index", "ascending")])
    return np.fmax(np.asarray(rows["wait_ns"], np.float64) - job.wait, 0)


def _is_whole(job: Job) -> Flags:
    """Per op: whether the arrival of every member of its instance was captured."""
    instance = job.instances.instance
    return np.asarray((job.instances.size[instance] > 1) & ~np.isin(instance, job.unprofiled.instance))
