"""Tells from the profiler's own marks whether a capture has finished."""

import hashlib
import json
import re
from pathlib import Path, PurePosixPath
from typing import Any

from npuscope.captures.contents import looks_whole
from npuscope.captures.discovery import Capture
from npuscope.captures.kinds import FileKind, kind_of

# A key of profiler_metadata.json. An order sets it, since nothing else shows that an export is still to come.
EXPORT_ORDERED = "npuscope_export"
_EXPORT_FOLDER = "ASCEND_PROFILER_OUTPUT"
_EXPORT_DONE = f"{_EXPORT_FOLDER}/analyse.done"
_FRAMEWORK_CAPTURE = re.compile(r"_ascend_(pt|ms)$")
_RAW_FOLDER = re.compile(r"host|device_\d+")
_MARKS = (FileKind.PROFILER_INFO, FileKind.PROFILER_METADATA)
_LARGEST_JSON_BYTES = 8 << 20


def fingerprint(capture: Capture) -> str:
    """Changes when a file does, without reading any."""
    statuses = [(name, (capture.folder / name).stat()) for name in capture.files]
    facts = [(name, status.st_size, status.st_mtime_ns) for name, status in statuses]
    return hashlib.sha256(json.dumps([facts, (capture.folder / _EXPORT_DONE).exists()]).encode()).hexdigest()[:32]


def unfinished_reason(capture: Capture) -> str | None:
    by_kind: dict[FileKind | None, list[Path]] = {}
    for name in capture.files:
        by_kind.setdefault(kind_of(name), []).append(capture.folder / name)
    is_from_framework = _FRAMEWORK_CAPTURE.search(capture.folder.name) or (capture.folder / "FRAMEWORK").is_dir()
    if is_from_framework and FileKind.PROFILER_INFO not in by_kind:
        return "it has no profiler_info file"
    marks = {path: _read_json(path) for kind in _MARKS for path in by_kind.get(kind, [])}
    if cut_short := [path for path, content in marks.items() if content is None]:
        return f"{cut_short[0].name} is cut short"
    is_export_ordered = any(isinstance(content, dict) and content.get(EXPORT_ORDERED) for content in marks.values())
    if (is_export_ordered or _is_being_exported(capture.folder)) and not (capture.folder / _EXPORT_DONE).exists():
        return "the export on the node has not ended"
    if cut_short := [path for path in by_kind.get(FileKind.TRACE, []) if not looks_whole(path)]:
        return f"{cut_short[0].name} is cut short"
    return None if marks or FileKind.RAW not in by_kind else _raw_reason(capture)


def _is_being_exported(folder: Path) -> bool:
    """An export that was copied elsewhere often lacks its mark, but then lacks FRAMEWORK too."""
    return (folder / _EXPORT_FOLDER).is_dir() and (folder / "FRAMEWORK").is_dir()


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
