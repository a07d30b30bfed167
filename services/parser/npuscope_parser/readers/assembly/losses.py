"""Names the files that a capture lacks, and says what each lost file costs."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from npuscope.captures.kinds import FileKind, kind_of
from npuscope.tables.communication import COMM_OPS, COMM_SIZES, COMM_TASKS, LINKS
from npuscope.tables.device import ALLOCATIONS, KERNELS, MEMORY
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.job import PARALLEL_STRATEGY
from npuscope.tables.steps import ITERATIONS, STEPS
from npuscope_parser.columns import matches
from npuscope_parser.readers.assembly.capture_data import CaptureData, LostFile
from npuscope_parser.readers.assembly.reading import all_readers

_EXPORT_FOLDER = "ASCEND_PROFILER_OUTPUT"
_DEVICE_FILES = ("step_trace_time.csv", "kernel_details.csv")
_COMMUNICATION_FILES = ("communication.json", "communication_matrix.json")
_CONTENTS = {
    STEPS: "step times",
    KERNELS: "kernels",
    HOST_SPANS: "host calls",
    COMM_OPS: "communication ops",
    COMM_TASKS: "waits for peers",
    LINKS: "link traffic",
    COMM_SIZES: "packet sizes",
    MEMORY: "memory use",
    ALLOCATIONS: "allocations",
    ITERATIONS: "iterations",
    PARALLEL_STRATEGY: "parallel strategy",
}
_METADATA_CONTENTS = {
    FileKind.PROFILER_INFO: "profiler options",
    FileKind.PROFILER_METADATA: "declared groups",
}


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
        LostFile(f"{_EXPORT_FOLDER}/{name}", "is missing", tables[kind])
        for name in expected
        if (kind := kind_of(name)) and kind not in kinds
    ]


def describe_loss(data: CaptureData, lost: LostFile) -> tuple[str, str]:
    # Only graph mode's traces have iterations.
    usual = set(lost.tables) - {ITERATIONS} if kind_of(lost.path) is FileKind.TRACE else lost.tables
    contents = [words for table, words in _CONTENTS.items() if table in usual and table not in data.tables]
    contents += [words for kind, words in _METADATA_CONTENTS.items() if kind is kind_of(lost.path)]
    if not contents:
        return lost.path, f"{lost.reason}; other files fill in, perhaps with less detail"
    listed = " or ".join(filter(None, (", ".join(contents[:-1]), contents[-1])))
    return lost.path, f"{lost.reason}; nothing is known of this rank's {listed}"
