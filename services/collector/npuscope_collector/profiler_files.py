"""Tells what the profiler wrote in a capture's folder from what a user keeps there, by each file's path."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from npuscope.captures.discovery import Capture, is_inside_framework_capture
from npuscope.captures.kinds import EXPORT_MARK, named_kind, plain_name
from npuscope.captures.selection import stands_alone

# Each pattern is of a path from the capture's folder.
_PROF = r"(PROF_[^/]*/)?"
_SIDE = rf"{_PROF}(host|device_\d+)"
_OWN_FOLDER = re.compile(
    rf"ASCEND_PROFILER_OUTPUT|FRAMEWORK|logs|PROF_[^/]*|{_PROF}(analyze|mindstudio_profiler_(output|log))"
    rf"|{_SIDE}(/(data|sqlite|summary|timeline|log))?"
)
_UNREAD_TABLES = (
    "api_statistic|op_statistic|operator_details|npu_module_mem|static_op_mem|l2_cache|data_preprocess|soc_pmu"
    r"|communication_statistic|hccl_statistic|task_time|hccs|nic|pcie|roce|dataset|minddata_pipeline_\w+"
)
# What the profiler writes beside the files that npuscope reads.
_BY_PRODUCTS = (
    re.escape(EXPORT_MARK),
    rf"ASCEND_PROFILER_OUTPUT/({_UNREAD_TABLES})\.csv",
    r"FRAMEWORK/(torch|mindspore)\.[a-z_]+",
    r"logs/profiler_\d+_\w+\.log(\.\d)?",
    rf"{_PROF}msprof(_analysis)?_\d+\.(db|log)",
    rf"{_PROF}mindstudio_profiler_output/(\w+_\d{{14}}\.(csv|json)|prof_rule[_\d]+\.json|README\.txt)",
    rf"({_PROF}mindstudio_profiler_log|{_SIDE}/log)/collection\w*\.log",
    rf"{_SIDE}/((info|sample|incompatible_features)\.json|(start|end)_info|(host|dev)_start\.log)(\.\d+)?(\.done)?",
    rf"{_SIDE}/data/([\w.]+\.slice_\d+(\.done|\.complete)?|all_file\.complete)",
    rf"{_SIDE}/sqlite/\w+\.db",
    rf"{_SIDE}/(summary|timeline)/\w+_\d+\.(csv|json)",
)
_BY_PRODUCT = re.compile("|".join(_BY_PRODUCTS))
# The names under which tools copy a file. The group is the name that it will have.
_TEMPORARY_NAMES = (
    r"\.(.+)\.[A-Za-z0-9]{6}",  # rsync
    r"(.+)\.(?!\d+$)[0-9A-Fa-f]{8}",  # aws s3 cp
    r"(?:\.syncthing)?\.?(.+?)(?:\.[0-9a-z]{8})?\.(?:part|partial|filepart|crdownload|download|tmp|temp)",
    r"(.+)(?:\._COPYING_|_\.gstmp)",  # HDFS, gsutil
)
# Where rsync keeps files under their own names until it is done.
_TEMPORARY_FOLDERS = (".~tmp~", ".rsync-partial")


def is_profilers(name: str) -> bool:
    """Whether a file has a name and a place that the profiler gives. It gzips none, and puts no export at the top."""
    is_read = "/" in name and plain_name(name) == name and named_kind(name)
    return bool(is_read or _BY_PRODUCT.fullmatch(name))


def list_folders(capture: Capture) -> list[str]:
    """The folders that the profiler made in the capture's folder, innermost first."""
    return [name for name, entry in _entries(capture) if entry.is_dir(follow_symlinks=False) and _is_own(name, entry)]


def list_files(capture: Capture) -> list[str]:
    """The profiler's files in the capture's folder, read or not, and those that are on their way there."""
    files = (name for name, entry in _entries(capture) if entry.is_file(follow_symlinks=False))
    return [name for name in files if _is_part_of_capture(name) or _is_in_flight(name)]


def file_in_flight(capture: Capture) -> str | None:
    """A file of the capture that a tool has not finished copying."""
    return next((name for name, _ in _entries(capture) if _is_in_flight(name)), None)


def _is_part_of_capture(name: str) -> bool:
    return not stands_alone(name) or bool(_BY_PRODUCT.fullmatch(name))


def _is_in_flight(name: str) -> bool:
    path = PurePosixPath(name)
    matches = (re.fullmatch(pattern, path.name) for pattern in _TEMPORARY_NAMES)
    final_names = (str(path.parent / match[1]) for match in matches if match)
    return path.name in _TEMPORARY_FOLDERS or any(map(_is_part_of_capture, final_names))


def _entries(capture: Capture) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """A file that is a capture by itself has nothing to do with what lies around it."""
    if not all(map(stands_alone, capture.files)):
        yield from _walk(capture.folder, "")


def _walk(folder: Path, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Enters only the profiler's own folders, and follows no link. The search names those that cannot be listed."""
    try:
        entries = sorted(os.scandir(folder / prefix), key=lambda entry: entry.name)
    except OSError:
        return
    for entry in entries:
        name = prefix + entry.name
        if entry.is_dir(follow_symlinks=False) and _is_own(name, entry):
            yield from _walk(folder, f"{name}/")
        yield name, entry


def _is_own(name: str, folder: os.DirEntry[str]) -> bool:
    """Any PROF folder but a framework's own is another capture."""
    is_another = folder.name.startswith("PROF_") and not is_inside_framework_capture(Path(folder.path))
    return bool(_OWN_FOLDER.fullmatch(name)) and not is_another
