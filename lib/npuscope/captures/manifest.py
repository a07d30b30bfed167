"""A capture's identity: a hash of what it holds."""

import hashlib
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass

from npuscope.captures.discovery import Capture
from npuscope.captures.ranks import rank_in_file_name, rank_in_name
from npuscope.errors import UnavailableError

# A small chunk stays in the processor's cache, but each has to wait for the interpreter lock.
_CHUNK_COUNT = 32
_LEAST_CHUNK_BYTES = 2**18
_MOST_CHUNK_BYTES = 2**22


@dataclass(frozen=True)
class FileEntry:
    path: str
    size_bytes: int
    sha256: str


def describe_files(capture: Capture, stopping: threading.Event | None = None) -> list[FileEntry]:
    """Gives up once `stopping` is set, as Ctrl-C reaches no other thread and a file can take minutes."""
    entries = []
    for path in capture.files:
        with (capture.folder / path).open("rb", buffering=0) as file:
            sha256 = hashlib.sha256()
            chunk_bytes = min(
                max(os.fstat(file.fileno()).st_size // _CHUNK_COUNT, _LEAST_CHUNK_BYTES), _MOST_CHUNK_BYTES
            )
            while chunk := file.read(chunk_bytes):
                if stopping and stopping.is_set():
                    raise UnavailableError(f"stopped while hashing {path}")
                sha256.update(chunk)
            entries.append(FileEntry(path, file.tell(), sha256.hexdigest()))
    return entries


def capture_digest(label: str, files: Iterable[FileEntry]) -> str:
    """The same for a capture wherever it lies, unless its folder's name is what tells its rank."""
    ordered = sorted(files, key=lambda file: file.path)
    lines = [f"{file.sha256} {file.path}" for file in ordered]
    if all(rank_in_file_name(file.path) is None for file in ordered):
        lines.append(f"rank {rank_in_name(label)}")
    return hashlib.sha256("\n".join(lines).encode(errors="surrogateescape")).hexdigest()
