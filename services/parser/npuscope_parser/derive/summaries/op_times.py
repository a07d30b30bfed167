"""Splits each op's time into transit and waiting, over all planes and over its main plane."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from npuscope.intervals import Intervals, Times
from npuscope.tables.communication import COMM_OPS, COMM_TASKS, TRANSFERS
from npuscope.tables.op_summaries import OP_TIMES
from npuscope_parser.columns import aggregate, bounds, one_of, starts_of_runs, to_numpy, where, with_known
from npuscope_parser.derive.activity import Activity
from npuscope_parser.derive.summary import Summary
from npuscope_parser.readers.assembly import CaptureData

_TIMED = ["op_index", "plane", "start_ns", "duration_ns"]


class _Axis:
    """Lays the ops end to end, so that one union serves them all, even those that ran side by side."""

    def __init__(self, ops: pa.Table) -> None:
        self.ends = np.cumsum(to_numpy(ops["duration_ns"], 0))
        self.starts = self.ends - to_numpy(ops["duration_ns"], 0)
        self._shift = self.starts - to_numpy(ops["start_ns"], 0)

    def place(self, op: Times, times: Times) -> Times:
        return np.clip(times + self._shift[op], self.starts[op], self.ends[op])

    def union(self, tasks: pa.Table) -> Intervals:
        op = to_numpy(tasks["op_index"])
        return Intervals.union_of(*(self.place(op, times) for times in bounds(tasks)))


def build(data: CaptureData, _: Activity | None) -> pa.Table:
    ops, tasks, transfers = (data.tables[table] for table in (COMM_OPS, COMM_TASKS, TRANSFERS))
    tasks = with_known(tasks.select([*_TIMED, "name", "is_master"]), "op_index")
    if not len(tasks):
        return OP_TIMES.empty()
    axis = _Axis(ops)
    waits = where(tasks.select(_TIMED), one_of(tasks["name"], ["Notify_Wait"]))
    remote = where(transfers.select(_TIMED), ~one_of(transfers["transport"], ["LOCAL"]))
    columns = {"op_index": ops["op_index"], **_split(axis, remote, waits)}
    if pc.any(tasks["is_master"]).as_py():
        main = aggregate(tasks.filter(tasks["is_master"]), ["op_index"], plane="first")
        planes = main["plane"].take(pc.index_in(ops["op_index"], main["op_index"]))
        on_main = (rows.filter(pc.equal(rows["plane"], planes.take(rows["op_index"]))) for rows in (remote, waits))
        unknown = np.asarray(pc.is_null(planes))
        columns |= {f"main_{name}": pa.array(times, mask=unknown) for name, times in _split(axis, *on_main).items()}
    return OP_TIMES.of(columns)


def _split(axis: _Axis, transfers: pa.Table, waits: pa.Table) -> dict[str, Times]:
    moving = axis.union(transfers)
    waiting = axis.union(waits) - moving
    op, plane, starts = (to_numpy(transfers[name]) for name in ("op_index", "plane", "start_ns"))
    order = np.lexsort((starts, plane, op))
    firsts = order[starts_of_runs(op[order], plane[order])]
    op = op[firsts]
    under_way = axis.ends.copy()
    under_way[op] = axis.starts[op]
    np.maximum.at(under_way, op, axis.place(op, starts[firsts]))
    return {
        "transit_ns": moving.covered(axis.starts, axis.ends),
        "wait_ns": waiting.covered(axis.starts, axis.ends),
        "synchronization_ns": waiting.covered(axis.starts, under_way),
    }


SUMMARY = Summary(OP_TIMES, needs=(COMM_OPS, COMM_TASKS, TRANSFERS), build=build)
