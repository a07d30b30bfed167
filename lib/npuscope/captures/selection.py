"""Which of a folder's files make up each capture in it, and which are superseded."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from npuscope.captures.contents import is_sound, states_level0
from npuscope.captures.kinds import FileKind, kind_of, named_kind, plain_name
from npuscope.captures.ranks import rank_in_file_name, rank_in_name

_DEVICE = re.compile(r"(?:^|/)(device_\d+)/")
_EXPORTED = re.compile(r"(?P<series>.*?)(_slice_(?P<slice>\d+))?_(?P<time>\d{14})\.(?P<suffix>\w+)", re.IGNORECASE)
_SELF_CONTAINED = re.compile(r".*\.pt\.trace\.json|msmonitor_.*", re.IGNORECASE)
_NESTED = re.compile(r"PROF_[^/]*/")
_RAW_KINDS = (FileKind.RAW, FileKind.DEVICE_INFO)
_FRAMEWORK_KINDS = (FileKind.RAW, FileKind.TRACE, FileKind.PROFILER_DATABASE)


def split_folder(folder: Path, files: Iterable[str]) -> dict[str, list[str]]:
    """The files of each capture, by the name that tells it from the folder's others; "" is the folder's own."""
    files = _newest_exports(files)
    loose = [name for name in files if stands_alone(name)]
    together = sorted(set(files).difference(loose))
    captures = _split_by_rank(together)
    if len(captures) == 1:
        captures = _split_by_device(together)
    captures = {name: _without_superseded(folder, _one_export_per_kind(members)) for name, members in captures.items()}
    by_rank: dict[int | str, list[str]] = defaultdict(list)
    for name in loose:
        rank = rank_in_name(name)
        pairs_up = rank is not None and all(kind_of(other) is not kind_of(name) for other in by_rank[rank])
        by_rank[rank if rank is not None and pairs_up else name].append(name)
    return captures | {members[0]: members for members in by_rank.values()}


def has_lost_files(files: Iterable[str], earlier_files: Iterable[str], *, at_level0: bool) -> bool:
    """Whether a capture has fewer files of some kind than it had, and nothing that supersedes them."""
    kinds = Counter(map(kind_of, files))
    lost = set(Counter(map(kind_of, earlier_files)) - kinds)
    if kinds[FileKind.TRACE] and kinds[FileKind.KERNEL_DETAILS]:
        lost -= {FileKind.RAW, FileKind.PROFILER_DATABASE}
    if kinds[FileKind.PROFILER_DATABASE]:
        lost -= {FileKind.RAW, FileKind.TRACE} if at_level0 else {FileKind.RAW}
    return bool(lost)


def first_lost_slice(files: Iterable[str]) -> int | None:
    """Among the files of one kind in an export. A loss at the end does not show."""
    named = (_EXPORTED.fullmatch(plain_name(name)) for name in files)
    slices = {int(match["slice"] or 0) for match in named if match}
    return min(set(range(len(slices))) - slices, default=None)


def stands_alone(name: str) -> bool:
    """Whether a file is no part of a larger capture."""
    return named_kind(name) is None or bool(_SELF_CONTAINED.fullmatch(plain_name(name)))


def _split_by_rank(files: list[str]) -> dict[str, list[str]]:
    """MindSpore's graph mode writes all of a host's ranks into one folder."""
    by_rank: dict[int | None, list[str]] = defaultdict(list)
    for name in files:
        by_rank[rank_in_file_name(name)].append(name)
    if len(by_rank.keys() - {None}) < 2:
        return {"": files} if files else {}
    return {"" if rank is None else f"rank {rank}": members for rank, members in by_rank.items()}


def _split_by_device(files: list[str]) -> dict[str, list[str]]:
    device_of = {name: match[1] for name in files if (match := _DEVICE.search(name))}
    # A process can open a device that it never uses.
    devices = {device for name, device in device_of.items() if ".slice_" in name} or set(device_of.values())
    if not devices:
        return {"": files}
    return {
        device if len(devices) > 1 else "": [name for name in files if device_of.get(name, device) == device]
        for device in sorted(devices)
    }


def _newest_exports(files: Iterable[str]) -> list[str]:
    """Each export adds its files under a new time, and the slices of one can carry different times."""
    kept: dict[str, str] = {}
    series: dict[tuple[str, str], list[tuple[str, int, str]]] = defaultdict(list)
    for name in sorted(files):
        if named_kind(name) and not stands_alone(name) and (match := _EXPORTED.fullmatch(plain_name(name))):
            series[match["series"], match["suffix"]].append((match["time"], int(match["slice"] or 0), name))
        else:
            kept.setdefault(plain_name(name), name)
    newest: list[str] = []
    for exports in series.values():
        beginnings = sorted(time for time, index, _ in exports if index == 0)
        since = beginnings[-1] if len(beginnings) > 1 else ""
        counts = Counter(index for _, index, _ in exports)
        # A slice that every export has is in the newest too, whatever its time.
        current = (each for each in sorted(exports) if each[0] >= since or counts[each[1]] >= len(beginnings))
        newest += {index: name for _, index, name in current}.values()
    return sorted([*kept.values(), *newest])


def _one_export_per_kind(files: list[str]) -> list[str]:
    """Two exports of one kind hold the same events. The framework's own wins, as only it has the host's calls."""
    series = {name: re.sub(r"_slice|_\d+", "", plain_name(name)) for name in files if kind_of(name) not in _RAW_KINDS}
    has_framework_data = any(not _NESTED.match(name) and kind_of(name) in _FRAMEWORK_KINDS for name in files)
    if has_framework_data and any(".slice_" in name for name in files):
        series = {name: stem for name, stem in series.items() if not _NESTED.match(name)}
    best: dict[FileKind | None, str] = {}
    for name in sorted(series, key=lambda name: (not name.startswith("ASCEND"), name.count("/"), name)):
        best.setdefault(kind_of(name), series[name])
    return [name for name in files if kind_of(name) in _RAW_KINDS or series.get(name) in best.values()]


def _without_superseded(folder: Path, files: list[str]) -> list[str]:
    """A sound text export supersedes a database, and either supersedes the raw data."""
    kinds = {name: kind_of(name) for name in files}

    def has_sound(kind: FileKind) -> bool:
        paths = [folder / name for name in files if kinds[name] is kind]
        return bool(paths) and all(map(is_sound, paths))

    if not {FileKind.RAW, FileKind.PROFILER_DATABASE}.intersection(kinds.values()):
        return files
    superseded = [FileKind.RAW] if has_sound(FileKind.PROFILER_DATABASE) else []
    if has_sound(FileKind.TRACE) and has_sound(FileKind.KERNEL_DETAILS):
        # At Level0 only the database has the CANN calls.
        at_level0 = any(states_level0(folder / name) for name in files if kinds[name] is FileKind.PROFILER_INFO)
        superseded = [FileKind.RAW, FileKind.TRACE if superseded and at_level0 else FileKind.PROFILER_DATABASE]
    return [name for name in files if kinds[name] not in superseded]
