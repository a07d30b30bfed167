"""Tells from the profiler's own marks whether a capture has finished."""

import hashlib
import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from npuscope.captures.contents import looks_whole
from npuscope.captures.discovery import Capture
from npuscope.captures.kinds import EXPORT_MARK, FileKind, kind_of
from npuscope_collector.profiler_files import file_in_flight, list_files

# A key of profiler_metadata.json. An order sets it, since nothing else shows that an export is still to come.
EXPORT_ORDERED = "npuscope_export"
_EXPORT_FOLDER = "ASCEND_PROFILER_OUTPUT"
_EXPORT_RESULTS = (FileKind.TRACE, FileKind.KERNEL_DETAILS, FileKind.PROFILER_DATABASE)
_PACKAGE_VERSION = re.compile(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})(?:\.post(\d{1,9}))?(?:\+.*)?")
# torch_npu 26.0.0 is the first release that writes the mark. Its packages are 2.7.1.post4, 2.8.0.post4, 2.9.0.post2
# and 2.10.0, each named for its PyTorch.
_FIRST_POST_WITH_MARK = {(2, 7, 1): 4, (2, 8, 0): 4, (2, 9, 0): 2}
_FIRST_PYTORCH_WITH_MARK = (2, 10, 0)
_FRAMEWORK_CAPTURE = re.compile(r"_ascend_(pt|ms)$")
_RAW_FOLDER = re.compile(r"host|device_\d+")
_MARKS = (FileKind.PROFILER_INFO, FileKind.PROFILER_METADATA)
_LARGEST_JSON_BYTES = 8 << 20


def fingerprint(capture: Capture) -> str:
    """Changes when one of the capture's files does, without reading any. Collectors keep it on disk."""
    return _hash([_statuses(capture.folder, capture.files), (capture.folder / EXPORT_MARK).exists()])


def activity(capture: Capture) -> str:
    """Changes also with the files that are not shipped, which show that an export or a copy still goes on."""
    return _hash([fingerprint(capture), _statuses(capture.folder, list_files(capture))])


def _statuses(folder: Path, names: Iterable[str]) -> list[tuple[str, int, int]]:
    statuses = [(name, (folder / name).stat()) for name in names]
    return [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]


def _hash(facts: object) -> str:
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]


def unfinished_reason(capture: Capture) -> str | None:
    if in_flight := file_in_flight(capture):
        return f"{in_flight} is still being copied"
    by_kind: dict[FileKind | None, list[Path]] = {}
    for name in capture.files:
        by_kind.setdefault(kind_of(name), []).append(capture.folder / name)
    is_from_framework = _FRAMEWORK_CAPTURE.search(capture.folder.name) or (capture.folder / "FRAMEWORK").is_dir()
    if is_from_framework and FileKind.PROFILER_INFO not in by_kind:
        return "it has no profiler_info file"
    marks = {path: _read_json(path) for kind in _MARKS for path in by_kind.get(kind, [])}
    if cut_short := [path for path, content in marks.items() if content is None]:
        return f"{cut_short[0].name} is cut short"
    facts = {key: value for content in marks.values() if isinstance(content, dict) for key, value in content.items()}
    if _awaits_export(capture, facts):
        return "the export on the node has not ended"
    if cut_short := [path for path in by_kind.get(FileKind.TRACE, []) if not looks_whole(path)]:
        return f"{cut_short[0].name} is cut short"
    return None if marks or FileKind.RAW not in by_kind else _raw_reason(capture)


def _awaits_export(capture: Capture, facts: dict[str, Any]) -> bool:
    """`facts` come from profiler_info and profiler_metadata.json."""
    folder, is_ordered = capture.folder, bool(facts.get(EXPORT_ORDERED))
    if (folder / EXPORT_MARK).exists() or not (is_ordered or (folder / _EXPORT_FOLDER).is_dir()):
        return False
    # An export that was copied elsewhere often lacks its mark, but then lacks FRAMEWORK too.
    is_where_it_was_made = is_ordered or (folder / "FRAMEWORK").is_dir()
    if is_where_it_was_made and _writes_mark(str(facts.get("torch_npu_version"))):
        return True
    # An export makes its folder, then has msprof fill sqlite folders, then writes its results. Last of all, torch_npu
    # removes the sqlite folders. MindSpore may keep them.
    if any(folder.glob("PROF_*/*/sqlite")) and not folder.name.endswith("_ascend_ms"):
        return True
    has_results = any(name.startswith(_EXPORT_FOLDER) and kind_of(name) in _EXPORT_RESULTS for name in capture.files)
    return not has_results and (is_where_it_was_made or any(folder.glob("PROF_*")))


def _writes_mark(package_version: str) -> bool:
    """A build between two releases counts as one that does not, since the older signs hold for every version."""
    if not (match := _PACKAGE_VERSION.fullmatch(package_version)):
        return False
    major, minor, patch, post = map(int, match.groups("0"))
    pytorch = major, minor, patch
    if pytorch in _FIRST_POST_WITH_MARK:
        return post >= _FIRST_POST_WITH_MARK[pytorch]
    return pytorch >= _FIRST_PYTORCH_WITH_MARK


def _raw_reason(capture: Capture) -> str | None:
    paths = [PurePosixPath(name) for name in capture.files]
    ended = {path.parent for path in paths if path.name.startswith("end_info")}
    started = {folder for path in paths for folder in path.parents if _RAW_FOLDER.fullmatch(folder.name)}
    if running := sorted(started - ended):
        return f"{running[0].name} has no end_info"
    slices = [name for name in capture.files if re.search(r"\.slice_\d+$", name)]
    if unclosed := [name for name in slices if not (capture.folder / f"{name}.done").exists()]:
        return f"{PurePosixPath(unclosed[0]).name} is not closed"
    return None


def _read_json(path: Path) -> Any:
    """None for a file that is not JSON yet."""
    if path.suffix == ".gz" or path.stat().st_size > _LARGEST_JSON_BYTES:
        return {}
    try:
        return json.loads(path.read_bytes())
    except ValueError, RecursionError:
        return None
