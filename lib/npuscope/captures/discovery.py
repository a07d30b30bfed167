"""Finds the captures under a path, by what each folder holds."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from npuscope.captures.archives import archive_stem, unpack_until_exit, unpacked
from npuscope.captures.contents import holds_profile
from npuscope.captures.kinds import FileKind, kind_of, named_kind, write_ahead_log
from npuscope.captures.ranks import rank_in_name
from npuscope.captures.selection import split_folder
from npuscope.errors import InvalidInputError, LimitError, NotFoundError, NpuscopeError, UnavailableError
from npuscope.problems.phrases import phrase, reason_of
from npuscope.translation import Phrase

_EXPORT_FOLDER = re.compile(r"ASCEND_PROFILER_OUTPUT|mindstudio_profiler_output", re.IGNORECASE)
_OLD_EXPORT_FOLDER = re.compile(r"device_\d+/(summary|timeline)")
_ANALYZE_KINDS = (FileKind.COMMUNICATION, FileKind.COMMUNICATION_MATRIX, FileKind.ANALYSIS_DATABASE)
_FRAMEWORK_ENTRY = re.compile(r"ASCEND_PROFILER_OUTPUT|FRAMEWORK|profiler_info(_\d+)?\.json(\.gz)?", re.IGNORECASE)
_NAMED_LIKE_A_CAPTURE = re.compile(r"ascend_(pt|ms)|^PROF_|rank[-_ ]?\d", re.IGNORECASE)
PROFILER_FOLDER = re.compile(r".*ascend_(pt|ms)|PROF_\d.*")
# What the vendor's tools derive from captures, what macOS adds to archives, and rsync's unfinished files.
_NEVER_SEARCHED = re.compile(r"cluster_analysis_output|__MACOSX|\._.*|\.~tmp~|\.rsync-partial")


@dataclass(frozen=True)
class Capture:
    """The files of one rank in one profiling window."""

    folder: Path
    # Paths from `folder`, sorted.
    files: tuple[str, ...]
    # The capture's path from the searched folder, as reports show it. Its parent is the job folder. Where captures
    # share a folder, its last part tells them apart: a file's name, `rank 3` or `device_1`.
    label: str
    # The folder's profile files that are part of no capture, such as raw data beside an export.
    superseded: tuple[str, ...] = ()


@dataclass
class Search:
    root: Path
    captures: list[Capture] = field(default_factory=list)
    # What could not be looked into: the path from `root`, and why.
    unreadable: dict[str, Phrase] = field(default_factory=dict)
    # Archives, and folders named as a profiler names its own, that hold no capture: their paths from `root`.
    empty: list[str] = field(default_factory=list)
    profiler_folders: list[Path] = field(default_factory=list)
    # The folders among `unreadable` that could not be listed.
    unlisted: list[Path] = field(default_factory=list)
    # The archives that may hold more captures.
    archives: list[Path] = field(default_factory=list)

    def label_of(self, path: Path) -> PurePosixPath:
        return PurePosixPath(path.relative_to(self.root).as_posix())


def find_captures(path: Path, *, follow_links: bool = True) -> Search:
    """Without `follow_links`, whatever lies outside `path` is left out and named in `unreadable`.

    A capture in an archive lies in a temporary folder, which lasts until the process ends.
    """
    search = find_unpacked_captures(path, follow_links=follow_links)
    refusals = []
    for archive in search.archives:
        try:
            refusals += _add_archive(search, archive, unpack_until_exit(archive))
        except (InvalidInputError, UnavailableError) as error:
            refusals.append(_refuse(search, search.label_of(archive), error))
    if refusals and follow_links and not search.captures:
        raise refusals[0]
    return search


def find_unpacked_captures(path: Path, *, follow_links: bool) -> Search:
    """As `find_captures`, but it only lists the archives."""
    if not path.exists():
        raise NotFoundError(f"{path} does not exist")
    start = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links would rename the capture)
    if start.is_file():
        search, files = Search(_folder_of(start) or start.parent), [start]
        files += filter(Path.is_file, [start.with_name(write_ahead_log(start.name))])
    else:
        search = Search(enclosing_capture(start) if follow_links else start)
        files = list(_walk(search, None if follow_links else start.resolve()))
    search.captures = _captures(search.root, files, PurePosixPath(), search.root.name)
    archives = sorted(file for file in files if archive_stem(file.name))
    search.empty = [folder.as_posix() for folder in _empty_folders(search, search.captures, archives)]
    search.archives = _worth_opening(search, archives) if search.captures else archives
    return search


@contextmanager
def searched_archive(root: Path, archive: Path) -> Iterator[Search]:
    """What one archive under `root` adds to a search of `root`. Its captures last for the block."""
    with unpacked(archive) as folder:
        _add_archive(search := Search(root), archive, folder)
        yield search


def _add_archive(search: Search, archive: Path, folder: Path) -> list[NpuscopeError]:
    """Adds the captures that were unpacked into `folder`, and returns what was refused."""
    name = search.label_of(archive)
    # Without its own name, so that archives of one rank each make one job.
    inner = Search(folder)
    inside = list(_walk(inner, None))
    prefix = name.parent if _NAMED_LIKE_A_CAPTURE.search(archive.name) else name
    captures = _captures(folder, inside, prefix, str(name))
    archives = [file for file in inside if archive_stem(file.name)]
    search.captures += captures
    if captures or archives:
        search.empty += [str(name / empty) for empty in _empty_folders(inner, captures, archives)]
    else:
        search.empty.append(str(name))
    # Each level would multiply the limit on expanded size.
    too_deep = LimitError(phrase("nested_archive"))
    return [_refuse(search, name / file.relative_to(folder), too_deep) for file in archives]


def _empty_folders(search: Search, captures: Iterable[Capture], archives: Iterable[Path]) -> list[Path]:
    """What a job leaves that died while it was profiled, or that is still being profiled."""
    owners = {capture.folder for capture in captures}
    in_use = owners.union(*(path.parents for path in (*owners, *archives)))
    named = set(search.profiler_folders)
    # A PROF folder is a part of the capture around it.
    empty = (
        path
        for path in named - in_use
        if not (path.name.startswith("PROF_") and (path.parent in owners or path.parent in named))
    )
    return sorted(path.relative_to(search.root) for path in empty if path != search.root)


def _refuse(search: Search, name: PurePosixPath, error: NpuscopeError) -> NpuscopeError:
    search.unreadable[str(name)] = refusal = phrase("refused", reason=reason_of(error))
    return type(error)(f"{search.root / name} {refusal}")


def _captures(root: Path, files: Sequence[Path], prefix: PurePosixPath, root_label: str) -> list[Capture]:
    by_folder: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        if folder := _folder_of(file):
            by_folder[_within(root, folder)].append(file)
    for folder in list(by_folder):
        if folder != root and is_inside_framework_capture(folder):
            by_folder[folder.parent] += by_folder.pop(folder)
    logs = {file for file in files if file.name.endswith(write_ahead_log(".db"))}
    captures = []
    for folder, members in sorted(by_folder.items()):
        label = PurePosixPath(root_label) if folder == root else prefix / folder.relative_to(root).as_posix()
        names = [file.relative_to(folder).as_posix() for file in members]
        parts = split_folder(folder, names)
        superseded = tuple(sorted(set(names).difference(*parts.values())))
        for part, own in sorted(parts.items()):
            own_logs = [log for log in map(write_ahead_log, own) if folder / log in logs] if logs else []
            captures.append(Capture(folder, tuple(sorted([*own, *own_logs])), str(label / part), superseded))
    return captures


def _within(root: Path, folder: Path) -> Path:
    return folder if len(folder.parts) >= len(root.parts) else root


def _folder_of(file: Path) -> Path | None:
    """The folder of the capture that a file belongs to; None for a file that is no part of a profile."""
    kind, parent = named_kind("/".join(file.parts[-3:])), file.parent
    if kind in (FileKind.RAW, FileKind.DEVICE_INFO):
        return parent.parent.parent if parent.name == "data" else parent.parent
    if _OLD_EXPORT_FOLDER.fullmatch(f"{parent.parent.name}/{parent.name}"):
        return parent.parent.parent if kind else None
    if _EXPORT_FOLDER.fullmatch(parent.name) or (parent.name == "analyze" and kind in _ANALYZE_KINDS):
        return parent.parent if kind else None
    return parent if kind or holds_profile(file) or _is_empty_rank_file(file) else None


def _is_empty_rank_file(file: Path) -> bool:
    """An empty rank3.json shows what it is only by its name, and its rank must not go missing without a word."""
    try:
        return bool(kind_of(file.name)) and rank_in_name(file.name) is not None and not file.stat().st_size
    except OSError:
        return False


def is_inside_framework_capture(folder: Path) -> bool:
    """Whether this is the one PROF folder of a torch_npu or MindSpore capture."""
    if not folder.name.startswith("PROF_"):
        return False
    try:
        siblings = [entry.name for entry in folder.parent.iterdir()]
    except OSError:
        return False
    return sum(name.startswith("PROF_") for name in siblings) == 1 and any(map(_FRAMEWORK_ENTRY.fullmatch, siblings))


def enclosing_capture(start: Path) -> Path:
    """For a folder inside a capture, that capture's folder."""
    owners = (_folder_of(file) for file in start.glob("*") if file.is_file())
    folder = min(filter(None, owners), key=lambda owner: len(owner.parts), default=start)
    return folder.parent if is_inside_framework_capture(folder) else folder


def _worth_opening(search: Search, archives: Iterable[Path]) -> list[Path]:
    """Beside unpacked captures, an archive is more likely their copy or a data set, unless its name says otherwise."""
    chosen, owners = [], {capture.folder for capture in search.captures}
    for archive in archives:
        stem = archive_stem(archive.name) or ""
        twin = archive.parent / stem
        if twin.is_dir() and (twin in owners or any(owner.is_relative_to(twin) for owner in owners)):
            continue
        if _NAMED_LIKE_A_CAPTURE.search(stem):
            chosen.append(archive)
        else:
            search.unreadable[archive.relative_to(search.root).as_posix()] = phrase("unopened_archive")
    return chosen


def _walk(search: Search, boundary: Path | None) -> Iterator[Path]:
    def leave_out(path: Path, reason: Phrase) -> None:
        search.unreadable[path.relative_to(search.root).as_posix()] = reason

    visited: set[Path] = set()
    pending = [search.root]
    while pending:
        folder = pending.pop()
        if (target := folder.resolve()) in visited:
            continue
        visited.add(target)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name, reverse=True)
        except OSError as error:
            leave_out(folder, phrase("unlisted", reason=error.strerror))
            search.unlisted.append(folder)
            continue
        if PROFILER_FOLDER.fullmatch(folder.name):
            search.profiler_folders.append(folder)
        for entry in entries:
            path = Path(entry.path)
            if _NEVER_SEARCHED.fullmatch(entry.name):
                continue
            if entry.is_symlink() and not path.exists():
                leave_out(path, phrase("dangling_link"))
            elif entry.is_symlink() and boundary and not path.resolve().is_relative_to(boundary):
                leave_out(path, phrase("outward_link"))
            elif entry.is_dir():
                pending.append(path)
            elif entry.is_file():
                yield path
