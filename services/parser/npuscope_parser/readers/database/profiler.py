"""The profiler's database, from torch_npu, MindSpore, msprof or msMonitor."""

from pathlib import Path
from typing import Any

import orjson
import pyarrow.compute as pc

from npuscope.captures.kinds import FileKind
from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS, COMM_TASKS
from npuscope.tables.device import ALLOCATIONS, DEVICE_TASKS, FREQUENCIES, KERNELS, MEMORY
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.job import GROUPS, RANKS, SETTINGS
from npuscope.tables.steps import STEPS
from npuscope_parser.readers.assembly.combining import first_known
from npuscope_parser.readers.database import device, host
from npuscope_parser.readers.database.sqlite_file import SqliteFile, open_sqlite
from npuscope_parser.readers.reader import Reader, Reading, Source
from npuscope_parser.readers.text.profiler_metadata import read_metadata
from npuscope_parser.readers.values import choose_device, count_or_none

_JSON_METADATA = ("ENV_VARIABLES", "distributed_args", "parallel_group_info")


def read(source: Source) -> Reading:
    path = source.paths[0]
    with open_sqlite(path) as database:
        if not database.has("STRING_IDS"):
            raise InvalidInputError(phrase("foreign_database"))
        tasks = device.read_tasks(database)
        device_id, problems = choose_device(source, path, pc.unique(tasks["device"]).drop_null().to_pylist())
        tasks = device.on_device(tasks, device_id)
        ops = device.read_ops(database, device_id)
        job = _read_job(database, path, device_id)
        tables = dict(job.tables) | device.device_tables(database, tasks, ops, device_id)
        tables |= device.memory_tables(database, device_id, source.wanted)
        if HOST_SPANS in source.wanted:
            kernel_starts = tables.get(KERNELS, KERNELS.empty())["start_ns"]
            tables |= host.host_tables(database, [tasks.filter(pc.is_in(tasks["start_ns"], kernel_starts)), ops])
        steps = database.integers("STEP_TIME", step="id", host_start_ns="startNs", host_end_ns="endNs")
    untimed = database.untimed_counts
    problems += [(path, phrase("untimed_rows", table=table, count=count)) for table, count in untimed.items()]
    tables |= {STEPS: STEPS.of(steps)} if len(steps) else {}
    return Reading(tables, problems, job.facts, has_holes="TASK" in untimed or "COMMUNICATION_OP" in untimed)


def _read_job(database: SqliteFile, path: Path, device_id: int | None) -> Reading:
    metadata: dict[str, Any] = dict(database.rows("META_DATA", "name", "value"))
    stated = read_metadata(metadata | {key: orjson.loads(metadata[key]) for key in _JSON_METADATA if key in metadata})
    ranks = dict(database.rows("RANK_DEVICE_MAP", "deviceId", "rankId"))
    chips = dict(database.rows("NPU_INFO", "id", "name"))
    name = path.name.lower()
    facts = {
        "rank": count_or_none(ranks.get(device_id) if len(ranks) > 1 else next(iter(ranks.values()), None)),
        "host": next((host_name for (host_name,) in database.rows("HOST_INFO", "hostName")), None),
        "device_id": device_id,
        "chip": chips.get(device_id),
        "framework": "mindspore" if "mindspore" in name else "torch_npu" if "pytorch" in name else "msprof",
    }
    return Reading(stated.tables, facts=first_known(facts, stated.facts))


READER = Reader(
    FileKind.PROFILER_DATABASE,
    (
        *(RANKS, GROUPS, SETTINGS, STEPS, HOST_SPANS, LAUNCHES),
        *(KERNELS, DEVICE_TASKS, FREQUENCIES, MEMORY, ALLOCATIONS, COMM_OPS, COMM_TASKS),
    ),
    precedence=35,
    read=read,
)
