"""Reads one device's raw capture into the tables."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from npuscope.captures.kinds import FileKind
from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase, reason_of
from npuscope.tables.communication import COMM_OPS, COMM_TASKS
from npuscope.tables.device import ALLOCATIONS, DEVICE_TASKS, FREQUENCIES, KERNELS, MEMORY
from npuscope.tables.host import HOST_SPANS, LAUNCHES
from npuscope.tables.job import PARALLEL_STRATEGY, RANKS
from npuscope.tables.schema import Table
from npuscope.tables.steps import ALL_REDUCES, ITERATIONS
from npuscope_parser.readers.raw.arrays import NO_ROW
from npuscope_parser.readers.raw.device.frequency import read_frequencies
from npuscope_parser.readers.raw.device.step_trace import step_trace_tables
from npuscope_parser.readers.raw.files import layouts
from npuscope_parser.readers.raw.files.folder import Folder, Problems
from npuscope_parser.readers.raw.files.metadata import read_chip, read_device_setup, read_host_setup
from npuscope_parser.readers.raw.framework.clock import read_timing
from npuscope_parser.readers.raw.framework.files import Framework, read_framework
from npuscope_parser.readers.raw.host.calls import api_spans, read_calls
from npuscope_parser.readers.raw.host.dictionaries import Dictionaries
from npuscope_parser.readers.raw.host.nodes import read_nodes
from npuscope_parser.readers.raw.host.tasks import Host, read_host
from npuscope_parser.readers.raw.strategy import read_strategy
from npuscope_parser.readers.raw.tables.comm_ops import read_ops
from npuscope_parser.readers.raw.tables.comm_tasks import possible_task_infos, read_comm_tasks
from npuscope_parser.readers.raw.tables.kernels import Launched, other_tasks, read_kernels
from npuscope_parser.readers.raw.tables.work import Work, read_work
from npuscope_parser.readers.reader import Reader, Reading, Source

Tables = dict[Table, pa.Table]

# Losing fewer kernels than this leaves a step breakdown that is still of use.
_MOST_LOST_KERNEL_RATIO = 0.01
_DEVICE_STREAMS = (layouts.STARS_LOG.stream, layouts.HWTS_LOG.stream, layouts.TRACK.stream)


def read(source: Source) -> Reading:
    problems = Problems()
    framework_paths = [path for path in source.paths if path.parent.name.upper() == "FRAMEWORK"]
    host, device = _folders(source, [path for path in source.paths if path not in framework_paths], problems)
    # An older export lies beside its device's metadata, which is no raw capture.
    has_records = framework_paths or any(".slice_" in path.name for path in source.paths)
    if not (host or has_records) and DEVICE_TASKS not in source.wanted:
        return Reading({})
    if device and device.has("info.json"):
        try:
            read_chip(device)
        except InvalidInputError as error:
            return Reading({}, [(source.folder, phrase("raw_unusable", reason=reason_of(error)))])
    tables: Tables = {}
    facts: dict[str, Any] = {}
    for folder in filter(None, (host, device)):
        if strategy := read_strategy(folder):
            tables, facts = dict(strategy.tables), dict(strategy.facts)
    framework = _read_framework(source, framework_paths, host, problems)
    spans = list(framework.spans)
    try:
        if host or device:
            found, facts["level"] = _read_cann(host, device, framework, source.wanted)
            spans.append(found.pop(HOST_SPANS))
            tables |= found
    except InvalidInputError as error:
        problems.add(
            source.folder, phrase("only_other_data" if tables or spans else "raw_unusable", reason=reason_of(error))
        )
    if any(map(len, spans)):
        tables[HOST_SPANS] = pa.concat_tables(spans)
    notes = [(source.folder, phrase("unverified", records=kind)) for kind in sorted(problems.unproven)]
    lacks_kernels = problems.lost_kernel_count > _MOST_LOST_KERNEL_RATIO * len(tables.get(KERNELS, ()))
    has_holes = lacks_kernels or problems.lost_op_count > 0
    return Reading(tables | framework.memory, problems.found + notes, facts, has_holes=has_holes)


def _folders(source: Source, paths: Sequence[Path], problems: Problems) -> tuple[Folder | None, Folder | None]:
    """The host's and the device's. A gzipped file has been expanded elsewhere, so they are told by name."""
    files: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        files[(path.parent.parent if path.parent.name == "data" else path.parent).name].append(path)
    folders = {name.lower() == "host": Folder(source.folder, name, own, problems) for name, own in files.items()}
    return folders.get(True), folders.get(False)


def _read_framework(source: Source, paths: Sequence[Path], host: Folder | None, problems: Problems) -> Framework:
    if not paths or source.wanted.isdisjoint((HOST_SPANS, LAUNCHES, MEMORY, ALLOCATIONS)):
        return Framework()
    try:
        setup = read_host_setup(host) if host else None
    except InvalidInputError:
        setup = None
    try:
        return read_framework(paths, read_timing(source.folder, setup), problems)
    except InvalidInputError as error:
        problems.add(source.folder, phrase("framework_left_out", reason=reason_of(error)))
        return Framework()


def _read_cann(
    host: Folder | None, device: Folder | None, framework: Framework, wanted: frozenset[Table]
) -> tuple[Tables, int | None]:
    """The tables, and the profiler's level."""
    if not (host and device):
        raise InvalidInputError(phrase("no_prof_folder", name="device_N" if host else "host"))
    is_finished = host.has("end_info") and device.has("end_info")
    if not any(map(device.has, _DEVICE_STREAMS)):
        raise InvalidInputError(phrase("no_device_data" if is_finished else "no_end_or_data"))
    if not is_finished:
        device.problems.add(device.capture, phrase("no_end_info"))
    setup, host_setup, dictionaries = read_device_setup(device), read_host_setup(host), Dictionaries(host)
    calls = read_calls(host)
    work = read_work(read_host(host, host_setup, dictionaries, calls, setup.device_id), device, setup)
    tables = {HOST_SPANS: api_spans(calls, dictionaries, host_setup), **_device_tables(work, framework, wanted)}
    if not any(len(tables.get(table, ())) for table in (KERNELS, COMM_OPS, DEVICE_TASKS, ITERATIONS)):
        raise InvalidInputError(phrase("no_device_task" if len(work.host.tasks) else "no_host_task"))
    host.problems.count(host.capture, "unresolved_names", len(dictionaries.unresolved))
    if not setup.chip.has_stars:
        host.problems.unproven.add(setup.chip.name)
    return tables, setup.level


def _device_tables(work: Work, framework: Framework, wanted: frozenset[Table]) -> Tables:
    host, unproven = work.host, work.folder.problems.unproven
    nodes, frequencies = read_nodes(host), read_frequencies(work.folder, work.setup)
    kernels, kernel_rows = read_kernels(work, nodes, frequencies)
    task_infos = possible_task_infos(work, host.folder.read(layouts.HCCL_TASK_INFO))
    ops = read_ops(work, nodes, task_infos)
    tables = step_trace_tables(work.track.step_tags, work.setup.clock)
    if tables and ITERATIONS in wanted:
        unproven.add("step-trace")
    if len(ops.table):
        unproven.add("HCCL")
    if len(frequencies):
        tables[FREQUENCIES] = frequencies.table(work.setup)
    if len(ops.table) and len(task_infos):
        tables[COMM_TASKS] = read_comm_tasks(work, ops, task_infos)
    # Without a single joined task, empty tables would say that the device was idle.
    if (work.task != NO_ROW).any():
        tables |= {
            KERNELS: kernels.table,
            DEVICE_TASKS: other_tasks(work, kernel_rows),
            COMM_OPS: ops.table,
            LAUNCHES: pa.concat_tables(_launches(host, framework, launched) for launched in (kernels, ops)),
        }
    return tables


def _launches(host: Host, framework: Framework, launched: Launched) -> pa.Table:
    """A graph's tasks were queued when it was loaded, which says nothing of their runs."""
    eager = ~host.tasks.in_graph[launched.task]
    task = launched.task[eager]
    thread, host_ns = framework.origins(host.tasks.thread[task], host.setup.clock.to_ns(host.tasks.time[task]))
    return LAUNCHES.of(
        {"device_start_ns": launched.table["start_ns"].filter(eager), "host_ns": host_ns, "thread": thread}
    )


READER = Reader(
    FileKind.RAW,
    (
        *(RANKS, PARALLEL_STRATEGY, KERNELS, DEVICE_TASKS, FREQUENCIES, COMM_OPS, COMM_TASKS, ITERATIONS, ALL_REDUCES),
        *(HOST_SPANS, LAUNCHES, MEMORY, ALLOCATIONS),
    ),
    # After every export.
    precedence=90,
    read=read,
)
