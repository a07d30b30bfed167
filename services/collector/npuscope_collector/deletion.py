"""Deletes captures that the parser holds durably."""

import logging
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from npuscope.captures.discovery import find_captures
from npuscope.errors import InvalidInputError, NotFoundError
from npuscope_collector.finishing import fingerprint, unfinished_reason

logger = logging.getLogger(__name__)

_MADE_BY_THE_PROFILER = re.compile(r"_ascend_(pt|ms)$|^PROF_")
_HIDES_FILES = (
    "its folder also holds profile files that were not shipped, such as raw data beside an export, "
    "and alone they would pass for the capture"
)


def delete_shipped(root: Path, folder: Path, fingerprints: Collection[str]) -> str | None:
    """Deletes the folder's captures that were shipped with these fingerprints. Returns what prevented that.

    A capture that is unfinished, has changed since, is in an archive or lies behind a link simply stays.
    """
    try:
        if not folder.is_relative_to(root) or folder.resolve() != root.resolve() / folder.relative_to(root):
            return None
        return _delete(root, folder, fingerprints)
    except (OSError, NotFoundError, InvalidInputError) as error:
        return str(error)


def _delete(root: Path, folder: Path, fingerprints: Collection[str]) -> str | None:
    now = find_captures(folder, follow_links=False).captures
    shipped = {
        capture
        for capture in now
        if capture.folder == folder and fingerprint(capture) in fingerprints and not unfinished_reason(capture)
    }
    if not shipped:
        return None
    if len(shipped) == len(now) and folder != root and _MADE_BY_THE_PROFILER.search(folder.name):
        shutil.rmtree(folder)
    elif any(capture.hides_files for capture in shipped):
        return _HIDES_FILES
    else:
        # Captures that share a folder can share files.
        needed = {other.folder / name for other in now if other not in shipped for name in other.files}
        for path in {folder / name for capture in shipped for name in capture.files} - needed:
            path.unlink()
    logger.info("deleted", extra={"path": str(folder), "captures": len(shipped)})
    return None
