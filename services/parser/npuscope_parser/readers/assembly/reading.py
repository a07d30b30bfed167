"""Gives each reader its files, best source first."""

import gzip
import logging
import re
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from npuscope.captures.archives import expansion_error, expansion_limit
from npuscope.captures.discovery import Capture
from npuscope.captures.kinds import FileKind, kind_of, plain_name
from npuscope.captures.selection import first_lost_slice
from npuscope.errors import InvalidInputError
from npuscope.plugins import declared_in
from npuscope.problems.phrases import phrase, reason_of
from npuscope.tables.communication import COMM_OPS
from npuscope.tables.device import KERNELS
from npuscope.tables.host import HOST_SPANS
from npuscope.tables.schema import Table
from npuscope.tables.steps import STEPS
from npuscope.translation import Phrase
from npuscope_parser import readers
from npuscope_parser.readers.assembly.capture_data import CaptureData, LostFile
from npuscope_parser.readers.assembly.combining import COMBINED, combine, complete_kernels
from npuscope_parser.readers.assembly.inference import infer
from npuscope_parser.readers.assembly.plausibility import distance_from, plausible_facts, plausible_rows
from npuscope_parser.readers.reader import Reader, Reading, Source

logger = logging.getLogger(__name__)

_DEVICE_IN_LABEL = re.compile(r"/device_(\d+)$")
_CHUNK_BYTES = 2**20
_LONGEST_REASON = 300


@cache
def all_readers() -> list[Reader]:
    return sorted(declared_in(readers, "READER", Reader), key=lambda reader: reader.precedence)


def read_captures(captures: Sequence[Capture], scratch: Path, threads: int) -> list[CaptureData]:
    assemblies = [_Assembly(capture, scratch / str(place), threads) for place, capture in enumerate(captures)]
    for reader in all_readers():
        for assembly in assemblies:
            assembly.read(reader)
    return [assembly.finish() for assembly in assemblies]


class _Assembly:
    def __init__(self, capture: Capture, scratch: Path, threads: int) -> None:
        self._capture, self._scratch, self._threads = capture, scratch, threads
        self._data = CaptureData()
        self._parts: dict[Table, list[pa.Table]] = defaultdict(list)
        self._whole: set[Table] = set()
        self._names: dict[FileKind | None, list[str]] = defaultdict(list)
        for name in capture.files:
            self._names[kind_of(name)].append(name)
        if self._names[FileKind.RAW]:
            self._names[FileKind.RAW] = sorted(self._names[FileKind.RAW] + self._names[FileKind.DEVICE_INFO])
        device = _DEVICE_IN_LABEL.search(capture.label)
        is_shared = device and any(f"device_{device[1]}/" in name for name in capture.files)
        self._device_id = int(device[1]) if device and is_shared else None

    def read(self, reader: Reader) -> None:
        names = self._names[reader.kind]
        wanted = frozenset(table for table in reader.tables if table in COMBINED or table not in self._whole)
        if not (names and wanted):
            return
        try:
            paths = {path: name for name in names if (path := self._usable_path(name, reader))}
            if not paths:
                return
            folder = self._capture.folder
            reading = reader.read(Source(folder, list(paths), wanted, self._threads, self._device_id))
        except Exception as error:  # One bad file must not cost the capture's other files.
            logger.debug("cannot read %s", self._capture.folder / names[0], exc_info=True)
            reason = reason_of(error) if isinstance(error, InvalidInputError) else f"{type(error).__name__}: {error}"
            self._leave_out(names[0], self._shortened(reason), reader)
            return
        if apart_ns := distance_from(self._parts, reading.tables):
            self._leave_out(names[0], phrase("distant_file", minutes=apart_ns / 60e9), reader)
            return
        self._data.problems += [
            (paths.get(path) or path.relative_to(folder).as_posix(), message) for path, message in reading.problems
        ]
        if (lost := first_lost_slice(names)) is not None:
            self._data.problems.append((names[0], phrase("lost_slice", number=lost)))
            reading = replace(reading, has_holes=True)
        self._keep(reading, wanted, names[0])

    def finish(self) -> CaptureData:
        self._data.tables = {table: combine(table, parts) for table, parts in self._parts.items()}
        infer(self._data)
        if _lacks_device_side(self._data):
            self._data.problems.append((self._data.sources[HOST_SPANS], phrase("no_device_side")))
        return self._data

    def _keep(self, reading: Reading, wanted: frozenset[Table], name: str) -> None:
        if gives_timeline := KERNELS in reading.tables and KERNELS not in self._parts:
            self._data.has_holes = reading.has_holes
        facts, messages = plausible_facts(reading.facts)
        self._data.learn(facts)
        self._data.problems += [(name, message) for message in messages]
        for table in filter(wanted.__contains__, reading.tables):
            rows, messages = plausible_rows(table, reading.tables[table])
            self._data.problems += [(name, message) for message in messages]
            if gives_timeline and table in (KERNELS, COMM_OPS) and len(rows) < len(reading.tables[table]):
                self._data.has_holes = True
            parts = self._parts[table]
            if table is KERNELS and parts:
                parts[0], added_count = complete_kernels(parts[0], rows)
                if added_count:
                    message = phrase("lost_last_kernels", count=added_count, name=name)
                    self._data.problems.append((self._data.sources[table], message))
            elif table in COMBINED:
                parts.append(rows)
            elif not (parts and reading.is_partial):
                parts[:] = [rows]
            self._data.sources.setdefault(table, name)
        if not reading.is_partial:
            self._whole.update(reading.tables)

    def _usable_path(self, name: str, reader: Reader) -> Path | None:
        path = self._capture.folder / name
        if plain_name(name) != name:
            packed, path = path, self._scratch / "expanded" / plain_name(name)
            if not _expand(packed, path):
                self._data.problems.append((name, phrase("cut_gzip")))
        if reader.kind is not FileKind.RAW and not path.stat().st_size:
            self._data.lost_files.append(LostFile(name, phrase("empty_file"), reader.tables))
            return None
        return path

    def _leave_out(self, name: str, reason: Phrase | str, reader: Reader) -> None:
        self._data.lost_files.append(LostFile(name, phrase("file_left_out", reason=reason), reader.tables))

    def _shortened(self, reason: Any) -> Any:
        """Each text in it as one line, the same wherever the capture lies."""
        if isinstance(reason, Phrase):
            return replace(reason, values={name: self._shortened(value) for name, value in reason.values.items()})
        if not isinstance(reason, str):
            return reason
        for folder in (self._scratch / "expanded", self._scratch, self._capture.folder):
            reason = reason.replace(f"{folder}/", "")
        return reason.strip().partition("\n")[0][:_LONGEST_REASON]


def _lacks_device_side(data: CaptureData) -> bool:
    """Unless another problem already gives the reason."""
    steps = data.get(STEPS)
    has_device = KERNELS in data.tables or COMM_OPS in data.tables or steps["computing_ns"].null_count < len(steps)
    return HOST_SPANS in data.tables and not (has_device or data.problems or data.lost_files)


def _expand(packed: Path, target: Path) -> bool:
    """Whether all of a gzipped file could be expanded."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with packed.open("rb") as zipped, gzip.open(zipped) as source, target.open("wb") as file:
        try:
            while chunk := source.read1(_CHUNK_BYTES):
                # Measured against the part read so far, which refuses a huge file early.
                if file.tell() + len(chunk) > (limit_bytes := expansion_limit(zipped.tell())):
                    raise expansion_error(limit_bytes)
                file.write(chunk)
        except (gzip.BadGzipFile, zlib.error) as error:
            raise InvalidInputError(phrase("not_expanded", reason=str(error))) from error
        except EOFError:
            return False
    return True
