"""The host's or a device's folder: its metadata files, and its streams joined from their slices."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

import numpy as np

from npuscope.errors import InvalidInputError
from npuscope.problems.phrases import phrase
from npuscope.translation import Phrase
from npuscope_parser.readers.raw.arrays import Array
from npuscope_parser.readers.raw.files.framing import whole_records
from npuscope_parser.readers.raw.files.layouts import Layout

_SLICE = re.compile(r"(?P<stream>.+?)(\.\d+)?\.slice_(?P<number>\d{1,9})(?P<done>\.done)?")
_STATED_SIZE = re.compile(rb"filesize:(\d{1,18})\n")
_KEPT_PREFIX = "unaging."


@dataclass
class Problems:
    """What was damaged or left out, and what the tables rest on."""

    found: list[tuple[Path, Phrase]] = field(default_factory=list)
    # The kinds of record in use that were never compared with a capture from hardware.
    unproven: set[str] = field(default_factory=set)
    lost_kernel_count: int = 0
    lost_op_count: int = 0

    def add(self, path: Path, problem: Phrase) -> None:
        self.found.append((path, problem))

    def count(self, path: Path, key: str, count: int | np.integer) -> None:
        if count:
            self.add(path, phrase(key, count=int(count)))

    def lose_kernels(self, path: Path, key: str, count: int | np.integer) -> None:
        self.count(path, key, count)
        self.lost_kernel_count += int(count)

    def lose_ops(self, path: Path, key: str, count: int | np.integer) -> None:
        self.count(path, key, count)
        self.lost_op_count += int(count)


@dataclass(frozen=True)
class Stream:
    """Whole records in file order, those of the unaging stream first."""

    records: Array
    # The first slice, for messages.
    path: Path
    unaging_count: int
    # The rows before which data is missing.
    holes: Array
    is_damaged: bool


class Folder:
    def __init__(self, capture: Path, name: str, files: Iterable[Path], problems: Problems) -> None:
        self.capture, self.name, self.problems = capture, name, problems
        self._metadata: dict[str, Path] = {}
        self._slices: dict[str, dict[int, Path]] = defaultdict(dict)
        self._markers: dict[str, dict[int, Path]] = defaultdict(dict)
        for file in files:
            if part := _SLICE.fullmatch(file.name):
                (self._markers if part["done"] else self._slices)[part["stream"]][int(part["number"])] = file
            else:
                self._metadata[re.sub(r"\.\d+$", "", file.name)] = file

    def has(self, name: str) -> bool:
        """Whether it has this metadata file or unprefixed stream."""
        return name in self._metadata or bool(self._slices.get(name))

    def file(self, name: str) -> Path:
        if name not in self._metadata:
            raise InvalidInputError(phrase("no_raw_file", name=f"{self.name}/{name}"))
        return self._metadata[name]

    def stream_names(self) -> list[str]:
        return sorted(name for name, slices in self._slices.items() if slices)

    def read(self, layout: Layout) -> Stream:
        reported = len(self.problems.found)
        runs: list[Array] = []
        unaging_count, paths = 0, []
        for name in _variants(layout.stream):
            for path, data, has_head in self.pieces(name):
                whole = whole_records(data, layout, has_head=has_head)
                broken = len(data) - sum(records.nbytes for records in whole)
                self.problems.count(path, "broken_bytes", broken)
                runs += whole
                paths.append(path)
            if name.startswith(_KEPT_PREFIX):
                unaging_count = sum(map(len, runs))
        holes = np.cumsum([len(records) for records in runs[:-1]], dtype=np.int64)
        is_damaged = len(self.problems.found) > reported
        return Stream(_join(runs, layout), paths[0] if paths else self.capture, unaging_count, holes, is_damaged)

    def lines(self, stream: str) -> Iterator[str]:
        """The whole lines of a text stream."""
        for name in _variants(stream):
            for path, data, _ in self.pieces(name):
                *lines, tail = data.tobytes().decode(errors="replace").split("\n")
                if tail:
                    self.problems.add(path, phrase("cut_line"))
                yield from (line.removesuffix("\r") for line in lines)

    def pieces(self, name: str) -> Iterator[tuple[Path, Array, bool]]:
        """Each unbroken run of slices: its first file, its bytes, and whether it begins the stream."""
        slices, markers = self._slices.get(name, {}), self._markers.get(name, {})
        if known := markers | slices:
            missing = max(known) + 1 - len(slices)
            self.problems.count(known[min(known)], "lost_slices", missing)
        cut = {number for number in slices.keys() & markers.keys() if self._is_cut(slices[number], markers[number])}
        numbers = sorted(slices)
        piece = np.cumsum([number - 1 not in slices or number - 1 in cut for number in numbers]).tolist()
        for _, members in groupby(zip(piece, numbers, strict=True), key=lambda pair: pair[0]):
            run = [number for _, number in members]
            yield slices[run[0]], _read([slices[number] for number in run]), run[0] == 0

    def _is_cut(self, path: Path, marker: Path) -> bool:
        stated = _STATED_SIZE.match(marker.read_bytes())
        lost = max(int(stated[1]) - path.stat().st_size, 0) if stated else 0
        self.problems.count(path, "shrunk_slice", lost)
        return lost > 0


def _variants(stream: str) -> tuple[str, ...]:
    return _KEPT_PREFIX + stream, f"aging.{stream}", stream


def _read(paths: Sequence[Path]) -> Array:
    sizes = [path.stat().st_size for path in paths]
    data, filled = np.empty(sum(sizes), np.uint8), 0
    for path, size in zip(paths, sizes, strict=True):
        with path.open("rb") as file:
            filled += file.readinto(data[filled : filled + size].data)
    return data[:filled]


def _join(runs: Sequence[Array], layout: Layout) -> Array:
    """As bytes, since NumPy would repack the fields."""
    if len(runs) == 1:
        return runs[0]
    return np.concatenate([np.empty(0, np.uint8), *(records.view(np.uint8) for records in runs)]).view(layout.record)


def select(records: Array, rows: Array) -> Array:
    """Some of a stream's records, by mask. Copied as plain bytes, which is several times quicker than by field."""
    return records if rows.all() else records.view(f"V{records.itemsize}")[rows].view(records.dtype)
