"""Quick looks into a file."""

import codecs
import gzip
import os
import re
import sqlite3
import unicodedata
import zlib
from contextlib import closing, suppress
from functools import lru_cache
from io import BufferedIOBase
from pathlib import Path

from npuscope.captures.archives import expansion_limit
from npuscope.captures.kinds import FileKind, kind_of, plain_name

_HEAD_BYTES = 65_536
_TAIL_BYTES = 256
# Kineto lists every device and process group before its events, which can then start past the head.
_TRACE = re.compile(r'"(traceEvents|distributedInfo)"\s*:|"ph"\s*:\s*"\w"')
# What the csv reader ignores in a header.
_FILLER = re.compile(r"[\s_]")
_EVENT = re.compile(r'"ph"\s*:')
_SQLITE = b"SQLite format 3\0"
_PROFILER_TABLE = "STRING_IDS"
_SQLITE_HEADER_BYTES = 100
_UNREADABLE = (OSError, EOFError, zlib.error)


def holds_profile(path: Path) -> bool:
    """Whether a file under a name of the user's own is a trace, a kernel csv or a profiler database.

    It asks less than the readers do, since they name what they refuse and a file that is passed over goes unnamed.
    """
    match kind_of(path.name):
        case FileKind.TRACE:
            head = _head_as_text(path)
            return bool(_TRACE.search(head)) or ('"schemaVersion"' in head and '"deviceProperties"' in head)
        case FileKind.KERNEL_DETAILS:
            lines = unicodedata.normalize("NFKC", _head_as_text(path)).lower().splitlines()
            headers = (_FILLER.sub("", line) for line in lines if "duration" in line)
            return any("starttime(us)" in header and "duration(us)" in header for header in headers)
        case FileKind.PROFILER_DATABASE:
            return _head(path).startswith(_SQLITE) and _has_profiler_table(path)
        case _:
            return False


def looks_whole(path: Path) -> bool:
    """Whether a trace, csv or database ends as a finished one does. A gzipped file's end is too far to look at."""
    if plain_name(path.name) != path.name:
        return bool(_head(path))
    try:
        with path.open("rb") as file:
            header, size = file.read(_SQLITE_HEADER_BYTES), file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL_BYTES, 0))
            tail = file.read()
    except OSError:
        return False
    match path.suffix.lower():
        case ".db":
            page_bytes, page_count = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
            # The largest page size does not fit its field, and is written as 1.
            return header.startswith(_SQLITE) and size >= (65_536 if page_bytes == 1 else page_bytes) * page_count
        case ".json":
            is_object = header.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"{")
            return tail.rstrip().endswith(b"}" if is_object else b"]")
        case _:
            return tail.endswith((b"\n", b"\r"))


def is_sound(path: Path) -> bool:
    """Whether an export's trace, csv or database is whole and not empty. An export that fails leaves both sorts."""
    try:
        status = path.stat()
        return _is_sound(path, status.st_size, status.st_mtime_ns)
    except (*_UNREADABLE, sqlite3.Error, UnicodeDecodeError):
        return False


# A collector asks on each look.
@lru_cache(maxsize=4096)
def _is_sound(path: Path, _size_bytes: int, _changed_ns: int) -> bool:
    is_packed = plain_name(path.name) != path.name
    if not looks_whole(path) or (is_packed and not _expands_to_its_end(path)):
        return False
    match kind_of(path.name):
        case FileKind.TRACE:
            return bool(_EVENT.search(_head_as_text(path)))
        case FileKind.KERNEL_DETAILS:
            return holds_profile(path) and len(list(filter(str.strip, _head_as_text(path).splitlines()))) > 1
        case _:
            return _mentions_profiler_table(path) if is_packed else _has_tasks(path)


def _expands_to_its_end(path: Path) -> bool:
    most_bytes = expansion_limit(path.stat().st_size)
    with gzip.open(path) as file:
        return file.seek(most_bytes) < most_bytes


def _has_tasks(path: Path) -> bool:
    with _read_only(path) as database:
        # A view of that name could run for ever.
        is_table = database.execute("SELECT 1 FROM sqlite_master WHERE name = 'TASK' AND type = 'table'").fetchone()
        return bool(is_table and database.execute("SELECT 1 FROM TASK").fetchone())


def _read_only(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro&immutable=1", uri=True))


def states_level0(profiler_info: Path) -> bool:
    return b'"Level0"' in _head(profiler_info)


def _has_profiler_table(path: Path) -> bool:
    """The schema's pages can lie anywhere in the file."""
    try:
        with _read_only(path) as database:
            return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [_PROFILER_TABLE]).fetchone())
    except sqlite3.Error, UnicodeDecodeError:
        return _mentions_profiler_table(path)


def _mentions_profiler_table(path: Path) -> bool:
    """For a database that is gzipped or cut short. Each chunk is whole pages, so none ends inside the name."""
    with suppress(*_UNREADABLE), _open(path) as file:
        most_bytes = expansion_limit(path.stat().st_size)
        while file.tell() < most_bytes and (chunk := file.read(_HEAD_BYTES)):
            if _PROFILER_TABLE.encode() in chunk:
                return True
    return False


def _head_as_text(path: Path) -> str:
    """Without its NULs, the ASCII in UTF-16 reads too."""
    return _head(path).replace(b"\0", b"").decode(errors="replace")


def _head(path: Path) -> bytes:
    try:
        with _open(path) as file:
            return file.read(_HEAD_BYTES)
    except _UNREADABLE:
        return b""


def _open(path: Path) -> BufferedIOBase:
    return path.open("rb") if plain_name(path.name) == path.name else gzip.open(path)
