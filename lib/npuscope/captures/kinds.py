"""The files that npuscope reads. Any other file is neither read nor shipped."""

import enum
import re
from functools import lru_cache
from pathlib import PurePosixPath

# From a torch_npu capture's folder. It says that the export has ended, and holds nothing to read.
EXPORT_MARK = "ASCEND_PROFILER_OUTPUT/analyse.done"

_SLICE_AND_TIME = r"(_slice_\d+)?(_\d{14})?"
_HOST_STREAM = (
    r"(un)?aging\.(api_event\.data"
    r"|additional\.(hash_dic|type_info_dic|tensor_info|context_id_info|hccl_info)"
    r"|compact\.(task_track|node_basic_info|hccl_op_info|expand_stream_spec))"
)
_DEVICE_STREAM = r"(stars_soc|ffts_profile|ts_track|lpmFreqConv|lpmInfoConv|hwts|aicore)\.data(\.\d+)?"
_STRATEGY_STREAM = r"Framework\.parallel_strategy(\.\w+)?"
_RAW_METADATA = r"(info\.json|sample\.json|start_info|end_info|host_start\.log|dev_start\.log)(\.\d+)?"


class FileKind(enum.Enum):
    """Each value is the pattern of the end of the file's path, without any `.gz`."""

    # The one raw file that is kept beside an export, as it names the rank, host and chip.
    DEVICE_INFO = r"device_\d+/info\.json(\.\d+)?"
    RAW = (
        rf"(host|device_\d+)/({_RAW_METADATA}"
        rf"|data/({_HOST_STREAM}|{_DEVICE_STREAM}|{_STRATEGY_STREAM})\.slice_\d+(\.done)?)"
        r"|FRAMEWORK/torch\.(op_range|op_mark|gc_record|memory_usage|python_tracer_(func|hash))"
    )
    PROFILER_INFO = r"profiler_info(_\d+)?\.json"
    PROFILER_METADATA = r"profiler_metadata\.json"
    STEP_TRACE = r"step_trace_time\.csv"
    KERNEL_DETAILS = rf"(kernel_details|op_summary(_\d{{1,9}})*){_SLICE_AND_TIME}\.csv"
    COMMUNICATION = r"communication\.json"
    COMMUNICATION_MATRIX = r"communication_matrix\.json"
    TRACE = rf"(trace_view|msprof(_\d{{1,9}})*){_SLICE_AND_TIME}\.json|[^/]*\.pt\.trace\.json"
    MEMORY_RECORD = rf"memory_record{_SLICE_AND_TIME}\.csv"
    OPERATOR_MEMORY = rf"operator_memory{_SLICE_AND_TIME}\.csv"
    PROFILER_DATABASE = r"(ascend_(pytorch|mindspore)_profiler(_\d+)?|msprof(_\d+)?|msmonitor_[-\d_]+)\.db"
    ANALYSIS_DATABASE = r"(analysis|communication_analyzer)\.db"
    ITERATION_TRACE = rf"step_trace(_\d{{1,9}})*{_SLICE_AND_TIME}\.csv"
    GRAPH_STEP_TRACE = r"step_trace_raw_\d+_detail_time\.csv"
    PARALLEL_STRATEGY = r"parallel_strategy_\d+\.json"


_ANY_KIND = re.compile(
    "(?:^|/)(?:" + "|".join(f"(?P<{kind.name}>{kind.value})" for kind in FileKind) + r")\Z", re.IGNORECASE
)
_KIND_OF_RENAMED = {".json": FileKind.TRACE, ".csv": FileKind.KERNEL_DETAILS, ".db": FileKind.PROFILER_DATABASE}


def write_ahead_log(database: str) -> str:
    """The file in which SQLite keeps a database's newest rows until its writer closes it."""
    return f"{database}-wal"


def plain_name(path: str) -> str:
    """The path of a gzipped file once it is expanded."""
    return path[:-3] if path.lower().endswith(".gz") else path


@lru_cache(maxsize=4096)
def named_kind(path: str) -> FileKind | None:
    """The kind of a file that still has the name which its profiler gave it."""
    match = _ANY_KIND.search(plain_name(path))
    return FileKind[match.lastgroup] if match and match.lastgroup else None


def kind_of(path: str) -> FileKind | None:
    """The kind of a file in a capture. A renamed one is in a capture because of what it holds."""
    return named_kind(path) or _KIND_OF_RENAMED.get(PurePosixPath(plain_name(path)).suffix.lower())
