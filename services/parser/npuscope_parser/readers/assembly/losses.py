"""Names the files that a capture lacks, and says what each lost file costs."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from npuscope.captures.kinds import FileKind, kind_of
from npuscope.problems.phrases import phrase
from npuscope.tables.communication import COMM_OPS, COMM_SIZES, COMM_TASKS, LINKS
from npuscope.tables.device import ALLOCATIONS, KERNELS, MEMORY
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.job import PARALLEL_STRATEGY
from npuscope.tables.steps import ITERATIONS, STEPS
from npuscope.translation import Phrase
from npuscope_parser.columns import matches
from npuscope_parser.readers.assembly.capture_data import CaptureData, LostFile
from npuscope_parser.readers.assembly.reading import all_readers

_EXPORT_FOLDER = "ASCEND_PROFILER_OUTPUT"
_DEVICE_FILES = ("step_trace_time.csv", "kernel_details.csv")
_COMMUNICATION_FILES = ("communication.json", "communication_matrix.json")
# What a loss is described by. Each has a phrase `of_<name>`.
_TABLES = (
    STEPS,
    KERNELS,
    HOST_SPANS,
    COMM_OPS,
    COMM_TASKS,
    LINKS,
    COMM_SIZES,
    MEMORY,
    ALLOCATIONS,
    ITERATIONS,
    PARALLEL_STRATEGY,
)
_METADATA = (FileKind.PROFILER_INFO, FileKind.PROFILER_METADATA)


def missing_files(data: CaptureData, files: Sequence[str]) -> list[LostFile]:
    """What a framework's export of this capture should hold, and does not."""
    kinds = set(map(kind_of, files))
    is_export = len(files) > 1 and any(PurePosixPath(name).parts[0] == _EXPORT_FOLDER for name in files)
    if not is_export or kinds & {FileKind.PROFILER_DATABASE, FileKind.RAW}:
        return []
    steps = data.get(STEPS)
    expected = ["trace_view.json"]
    if KERNELS in data.tables or steps["computing_ns"].null_count < len(steps):
        expected += _DEVICE_FILES
    # Collectives inside kernels are no HCCL ops, so the export writes no files for them.
    has_hccl_ops = matches(data.get(COMM_OPS)["name"], r"(?i)^hcom_|-op\d").any()
    if has_hccl_ops and (data.facts.get("level") or COMM_TASKS in data.tables):
        expected += _COMMUNICATION_FILES
    if FileKind.ANALYSIS_DATABASE in kinds and kinds.isdisjoint(map(kind_of, expected)):
        expected = [f"ascend_pytorch_profiler_{data.facts.get('rank', 0)}.db"]
    tables = {reader.kind: reader.tables for reader in all_readers()}
    return [
        LostFile(f"{_EXPORT_FOLDER}/{name}", phrase("missing_file"), tables[kind])
        for name in expected
        if (kind := kind_of(name)) and kind not in kinds
    ]


def describe_loss(data: CaptureData, lost: LostFile) -> tuple[str, Phrase]:
    # Only graph mode's traces have iterations.
    usual = set(lost.tables) - {ITERATIONS} if kind_of(lost.path) is FileKind.TRACE else lost.tables
    names = [table.name for table in _TABLES if table in usual and table not in data.tables]
    names += [kind.name.lower() for kind in _METADATA if kind is kind_of(lost.path)]
    if not names:
        return lost.path, phrase("filled_in", reason=lost.reason)
    contents = phrase(f"of_{names[0]}")
    for name in names[1:]:
        contents = phrase(
            "list_last" if name == names[-1] else "list_more", first=contents, second=phrase(f"of_{name}")
        )
    return lost.path, phrase("not_filled_in", reason=lost.reason, contents=contents)
