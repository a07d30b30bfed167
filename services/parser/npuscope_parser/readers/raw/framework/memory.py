"""PyTorch's device memory: its totals over time, and each block's life."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from npuscope.tables.device import ALLOCATIONS, MEMORY
from npuscope.tables.schema import Table
from npuscope_parser.columns import from_numpy, take_or_null
from npuscope_parser.readers.raw.arrays import NO_ROW, Array, enclosing, labels, pair_up
from npuscope_parser.readers.raw.files.folder import Problems, select
from npuscope_parser.readers.raw.files.layouts import record_type
from npuscope_parser.readers.raw.framework.clock import Timing
from npuscope_parser.readers.raw.framework.records import read_records
from npuscope_parser.readers.raw.framework.spans import spans_of

_COUNTS = ("address", "time", "size", "allocated", "reserved", "active")
_SHARED = {name: (8 * place, "<i8") for place, name in enumerate(_COUNTS)} | {"device_type": (56, "i1")}
_LAYOUTS = (
    record_type(77, **_SHARED, component=(58, "u1"), action=(59, "u1"), allocator=(60, "u1"), thread=(61, "<i8")),
    record_type(76, **_SHARED, action=(58, "u1"), allocator=(59, "u1"), thread=(60, "<i8")),
)
_CPU = 0
_ALLOCATE, _FREE = 0, 1
_OWN_ALLOCATOR = 0
_COMPONENTS = {0: "PTA", 1: "WORKSPACE"}


def read_memory(path: Path, ops: pa.Table, timing: Timing, problems: Problems) -> dict[Table, pa.Table]:
    records = read_records(path, _LAYOUTS, problems).fixed
    possible = timing.possible(path, problems, records["time"], records["time"])
    records = select(records, possible & (records["device_type"] != _CPU))
    time_ns = timing.clock.to_ns(records["time"])
    has_component = "component" in (records.dtype.names or ())
    totals = MEMORY.of(
        {
            "time_ns": time_ns,
            "component": labels(records["component"] if has_component else np.zeros_like(time_ns), _COMPONENTS.get),
            **{f"{name}_bytes": records[name] for name in ("allocated", "reserved", "active")},
        }
    )
    own = totals.filter(records["allocator"] == _OWN_ALLOCATOR)
    return {MEMORY: own.sort_by("time_ns"), ALLOCATIONS: _allocations(records, time_ns, ops)}


def _allocations(records: Array, time_ns: Array, ops: pa.Table) -> pa.Table:
    used = np.isin(records["action"], (_ALLOCATE, _FREE))
    records, time_ns = select(records, used), time_ns[used]
    frees = records["action"] == _FREE
    first, last = pair_up(records["address"], time_ns, frees)
    released_ns = np.where(frees, time_ns, NO_ROW)
    released_ns[first] = time_ns[last]
    op = np.where(frees, NO_ROW, enclosing(spans_of(ops), records["thread"], time_ns))
    blocks = ALLOCATIONS.of(
        {
            "name": take_or_null(ops["name"], op),
            "size_bytes": np.abs(records["size"]),
            "allocated_ns": from_numpy(np.where(frees, NO_ROW, time_ns)),
            "released_ns": from_numpy(released_ns),
        }
    )
    return blocks.take(np.delete(np.arange(len(records)), last))
