"""What the profiler's database holds of the device."""

from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from npuscope.groups import group_key
from npuscope.tables.communication import COMM_OPS, COMM_TASKS
from npuscope.tables.device import (
    ALLOCATIONS,
    COMMUNICATION_KERNEL,
    DEVICE_TASKS,
    FREQUENCIES,
    KERNELS,
    MEMORY,
    PIPE_RATIOS,
)
from npuscope.tables.schema import Table
from npuscope_parser.columns import map_labels, matches, one_of, where, with_known
from npuscope_parser.readers.clock import chip_clock
from npuscope_parser.readers.database.sqlite_file import SqliteFile
from npuscope_parser.readers.values import KERNEL_CORES, id_or_null

_KERNEL_TEXTS = {
    "name": "name",
    "op_type": "opType",
    "core": "taskType",
    "op_state": "opState",
    "hf32": "hf32Eligible",
    "input_shapes": "inputShapes",
    "input_dtypes": "inputDataTypes",
    "input_formats": "inputFormats",
    "output_shapes": "outputShapes",
    "output_dtypes": "outputDataTypes",
    "output_formats": "outputFormats",
}
_COUNTERS = {"aic_total_time": "cube_ns", "aiv_total_time": "vector_ns"} | {
    column.name.replace("cube_", "aic_").replace("vector_", "aiv_"): column.name for column in PIPE_RATIOS
}
# Counters are read as whole millionths.
_COUNTER_SCALE = 1_000_000
_SPAN = ("start_ns", "duration_ns")


def read_tasks(database: SqliteFile) -> pa.Table:
    columns = {"task": "globalTaskId", "type": "taskType", "stream": "streamId", "connection": "connectionId"}
    return read_spans(database, "TASK", device="deviceId", **columns)


def read_ops(database: SqliteFile, device_id: int | None) -> pa.Table:
    columns = {"name": "opName", "group": "groupName", "data_type": "dataType", "algorithm": "algType"}
    ops = read_spans(
        database, "COMMUNICATION_OP", device="deviceId", connection="connectionId", count="count", **columns
    )
    return on_device(ops, device_id)


def read_spans(database: SqliteFile, table: str, **columns: str) -> pa.Table:
    """The rows that have a start and an end, with `start_ns` and `duration_ns`."""
    rows = database.integers(table, start_ns="startNs", end_ns="endNs", **columns)
    rows = rows.append_column("duration_ns", pc.subtract(rows["end_ns"], rows["start_ns"])).drop_columns("end_ns")
    timed = rows.filter(pc.greater_equal(rows["duration_ns"], 0))
    if len(timed) < len(rows):
        database.untimed_counts[table] = len(rows) - len(timed)
    return timed


def on_device(rows: pa.Table, device_id: int | None) -> pa.Table:
    """Older versions do not give every table a device."""
    if device_id is not None:
        rows = rows.filter(pc.fill_null(pc.equal(rows["device"], device_id), True))
    return rows.drop_columns("device")


def device_tables(database: SqliteFile, tasks: pa.Table, ops: pa.Table, device_id: int | None) -> dict[Table, pa.Table]:
    tables = {}
    if len(tasks) or len(ops):
        tables[COMM_OPS] = _comm_ops(database, ops)
    # msMonitor can record communication alone, and then the device was not idle.
    if database.has("COMPUTE_TASK_INFO") and len(tasks):
        tables[KERNELS], kernel_ids = _kernels(database, tasks)
        others = tasks.filter(pc.invert(pc.is_in(tasks["task"], kernel_ids)))
        types = database.text(others["type"])
        columns = {name: others[name] for name in (*_SPAN, "stream")} | {"name": types, "task_type": types}
        # A mixed kernel has a second task that wraps it.
        tables[DEVICE_TASKS] = where(DEVICE_TASKS.of(columns), ~one_of(types, KERNEL_CORES))
    if len(comm_tasks := _comm_tasks(database, tasks)):
        tables[COMM_TASKS] = comm_tasks
    clock = database.integers("AICORE_FREQ", device="deviceId", start_ns="timestampNs", clock_mhz="freq", die="dieId")
    if len(clock := on_device(clock, device_id)):
        tables[FREQUENCIES] = chip_clock(clock)
    return tables


def memory_tables(database: SqliteFile, device_id: int | None, wanted: Collection[Table]) -> dict[Table, pa.Table]:
    tables = {}
    if MEMORY in wanted and database.has("MEMORY_RECORD"):
        amounts = {
            f"{name.lower()}_bytes": f"total{name}|total_{name.lower()}" for name in ("Allocated", "Reserved", "Active")
        }
        keys = {"component": "component", "device": "deviceId|device_id", "time_ns": "timestamp|time_stamp"}
        tables[MEMORY] = MEMORY.of(_named(database, database.integers("MEMORY_RECORD", **keys, **amounts), device_id))
    if ALLOCATIONS in wanted and database.has("OP_MEMORY"):
        times = {"allocated_ns": "allocationTime|allocation_time", "released_ns": "releaseTime|release_time"}
        blocks = database.integers("OP_MEMORY", name="name", device="deviceId|device_id", size_bytes="size", **times)
        tables[ALLOCATIONS] = ALLOCATIONS.of(_named(database, blocks, device_id))
    return tables


def _named(database: SqliteFile, rows: pa.Table, device_id: int | None) -> pa.Table:
    """The device's rows, with the first column's ids as text."""
    rows = on_device(rows, device_id)
    return rows.set_column(0, rows.column_names[0], database.text(rows.column(0)))


def _with_tasks(details: pa.Table, tasks: pa.Table) -> tuple[pa.Table, pa.Table]:
    """The tasks that have details, and those details. A replayed graph runs one task many times."""
    place = pc.index_in(tasks["task"], details["task"])
    return tasks.filter(pc.is_valid(place)), details.take(place.drop_null())


def _kernels(database: SqliteFile, tasks: pa.Table) -> tuple[pa.Table, pa.ChunkedArray]:
    # Where a version has both, blockDim is the id of a text.
    blocks = {"block_count": "blockNum|blockDim", "mix_block_count": "mixBlockNum|mixBlockDim"}
    all_details = database.integers("COMPUTE_TASK_INFO", task="globalTaskId", **blocks, **_KERNEL_TEXTS)
    tasks, details = _with_tasks(all_details, tasks)
    texts = {name: database.text(details[name]).cast(pa.string()) for name in _KERNEL_TEXTS}
    core_of_task = map_labels(database.text(tasks["type"]), KERNEL_CORES.get).cast(pa.string())
    kernels = KERNELS.of(
        {name: tasks[name] for name in (*_SPAN, "stream")}
        | {name: details[name] for name in blocks}
        | texts
        | {"core": pc.coalesce(texts["core"], core_of_task), "hf32": pc.equal(texts["hf32"], "YES")}
        | _counters(database, tasks["task"])
    )
    is_op = matches(kernels["name"], "^hcom_") & ~matches(kernels["name"], COMMUNICATION_KERNEL)
    return where(kernels, ~is_op), all_details["task"]


def _counters(database: SqliteFile, task_ids: pa.ChunkedArray) -> dict[str, pa.ChunkedArray]:
    columns = {key: _COUNTERS[name] for key, name in database.strings.items() if name in _COUNTERS}
    wanted = f"name IN ({', '.join(str(int(key)) for key in columns)})"
    rows = database.integers(
        "TASK_PMU_INFO", where=wanted, task="globalTaskId", name="name", value=f"value * {_COUNTER_SCALE}"
    )
    counters = {}
    for key, column in columns.items():
        own = rows.filter(pc.equal(rows["name"], key))
        values = own["value"].take(pc.index_in(task_ids, own["task"]))
        counters[column] = pc.divide(values, _COUNTER_SCALE if column.endswith("_ns") else float(_COUNTER_SCALE))
    return counters


def _comm_ops(database: SqliteFile, ops: pa.Table) -> pa.Table:
    return COMM_OPS.of(
        {name: ops[name] for name in _SPAN}
        | {
            "name": database.text(ops["name"]),
            # The group's own id, unless the profiler knew only its hash.
            "group_key": map_labels(
                database.text(ops["group"]), lambda id_: id_ if id_.isdecimal() else group_key(id_)
            ),
            "element_count": ops["count"],
            "data_type": database.enum("ENUM_HCCL_DATA_TYPE", ops["data_type"]),
            "algorithm": database.text(ops["algorithm"]),
        }
    )


def _comm_tasks(database: SqliteFile, tasks: pa.Table) -> pa.Table:
    ids = {"plane": "planeId", "local_rank": "srcRank", "peer": "dstRank"}
    enums = {"engine": "transportType", "link_type": "linkType", "rdma_type": "rdmaType"}
    others = {"task": "globalTaskId", "op_name": "name", "name": "taskType", "size": "size", "is_master": "isMaster"}
    tasks, details = _with_tasks(database.integers("COMMUNICATION_TASK_INFO", **ids, **enums, **others), tasks)
    rdma_types = database.enum("ENUM_HCCL_RDMA_TYPE", details["rdma_type"])
    rows = COMM_TASKS.of(
        {name: tasks[name] for name in _SPAN}
        | {name: id_or_null(details[name]) for name in ids}
        | {name: database.text(details[name]) for name in ("op_name", "name")}
        | {
            "engine": database.enum("ENUM_HCCL_TRANSPORT_TYPE", details["engine"]),
            "link_type": database.enum("ENUM_HCCL_LINK_TYPE", details["link_type"]),
            "rdma_type": map_labels(rdma_types, lambda name: name if name.startswith("RDMA") else None),
            "size_bytes": details["size"],
            "is_master": details["is_master"],
        }
    )
    # At Level0 the rows are placeholders without a type.
    return with_known(rows, "name")
