"""Deletes the captures that the parser has stored, and nothing that a user keeps beside them."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from npuscope.captures.discovery import PROFILER_FOLDER, Capture, Search
from npuscope.captures.kinds import named_kind
from npuscope.errors import InvalidInputError
from npuscope_collector.finishing import fingerprint, unfinished_reason
from npuscope_collector.profiler_files import is_profilers, list_files, list_folders

logger = logging.getLogger(__name__)


def delete_stored(search: Search, stored: Mapping[str, str]) -> dict[str, str]:
    """`stored` has, by label, the fingerprint of the files that the parser stored. Returns why some captures stay.

    A capture goes only if that is the fingerprint of all of its files. So one that was shipped in part stays.
    """
    by_folder = defaultdict(list)
    for capture in search.captures:
        by_folder[capture.folder].append(capture)
    obstacles: dict[str, str] = {}
    for captures in by_folder.values():
        reasons = {each.label: _reason_to_keep(each, stored[each.label]) for each in captures if each.label in stored}
        obstacles |= {label: reason for label, reason in reasons.items() if reason}
        free = {label for label, reason in reasons.items() if not reason}
        if going := [each for each in captures if each.label in free]:
            try:
                _delete(search, going, [each for each in captures if each.label not in free])
            except (OSError, InvalidInputError) as error:
                obstacles |= {each.label: str(error) for each in going}
    return obstacles


def _reason_to_keep(capture: Capture, stored_fingerprint: str) -> str | None:
    if renamed := [name for name in capture.files if not named_kind(name)]:
        return f"no profiler gives a file the name {renamed[0]}, so it may be the user's own"
    try:
        if fingerprint(capture) != stored_fingerprint:
            return "not all of its files are stored as they are now"
        return unfinished_reason(capture)
    except OSError as error:
        return str(error)


def _delete(search: Search, going: Sequence[Capture], staying: Sequence[Capture]) -> None:
    """The captures are all those of one folder."""
    root, folder = search.root, going[0].folder
    folders = {name: None for capture in going for name in list_folders(capture)}
    for unlisted in search.unlisted:
        if unlisted.is_relative_to(folder) and (folder != root or str(search.label_of(unlisted)) in folders):
            raise InvalidInputError(f"{unlisted.name} cannot be listed, and may hold more of it")
    paths = [folder / name for name in _files_to_delete(root, going, staying)]
    # So that no capture is left half deleted.
    for parent in {path.parent for path in paths}:
        with _opened(root, parent) as descriptor:
            if not os.access(".", os.W_OK, dir_fd=descriptor, effective_ids=True):
                raise InvalidInputError(f"the collector may not write to {parent}")
    for path in paths:
        with _opened(root, path.parent) as descriptor:
            os.unlink(path.name, dir_fd=descriptor)
    emptied = {parent for path in paths for parent in path.parents if parent != folder}
    for name in [*folders, ""]:
        if (path := folder / name) in emptied or _lies_in_profilers_folder(root, folder, name):
            # One that holds anything else stays.
            with suppress(OSError), _opened(root, path.parent) as descriptor:
                os.rmdir(path.name, dir_fd=descriptor)
    logger.info("deleted", extra={"path": str(folder), "captures": len(going)})


def _files_to_delete(root: Path, going: Sequence[Capture], staying: Sequence[Capture]) -> list[str]:
    """Superseded files come first, as a crash must not leave them alone to pass for the capture."""
    folder, superseded = going[0].folder, going[0].superseded
    # Captures that share a folder can share files.
    needed = {name for capture in staying for name in capture.files}
    shipped = {name for capture in going for name in capture.files} - needed
    others = {name for capture in going for name in list_files(capture)} - shipped - needed - set(superseded)
    if arrived := sorted(filter(named_kind, others)):
        raise InvalidInputError(f"{arrived[0]} has not been shipped")
    if superseded and staying:
        raise InvalidInputError(f"it shares files with {staying[0].label}, which is not stored yet")
    if kept := [name for name in superseded if not is_profilers(name)]:
        raise InvalidInputError(f"{kept[0]} was not shipped, may be the user's own, and would pass for the capture")
    by_products = [name for name in others if is_profilers(name) and _lies_in_profilers_folder(root, folder, name)]
    return [*superseded, *sorted(shipped), *([] if staying else by_products)]


def _lies_in_profilers_folder(root: Path, folder: Path, name: str) -> bool:
    """Whether the profiler named the capture's folder, or the part of it that `name` is in."""
    return name.startswith("PROF_") or (folder != root and bool(PROFILER_FOLDER.fullmatch(folder.name)))


@contextmanager
def _opened(root: Path, folder: Path) -> Iterator[int]:
    """Follows no link below `root`, since a job can turn its folder into one at any moment."""
    with ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(root, os.O_RDONLY | os.O_DIRECTORY))
        for name in folder.relative_to(root).parts:
            descriptor = os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=descriptor)
            stack.callback(os.close, descriptor)
        yield descriptor
