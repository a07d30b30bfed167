"""A bounded folder of downloaded files, shared by the processes of one machine.

A reader holds a file by a hard link in a folder of its own, and only files with a single link are evicted.
"""

import fcntl
import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from npuscope.scratch import locked, own_entries, own_name, scratch_folder

Download = Callable[[str, BinaryIO], None]
PARALLEL_DOWNLOADS = 16
# Eviction lists the whole folder, so it leaves this share of the limit free and waits until that is used up.
_HEADROOM = 1 / 16


class Cache:
    def __init__(self, folder: Path, limit_bytes: int, source: str) -> None:
        """`source` names where the files come from, so that two sources never share an entry."""
        self._files, self._holds = folder / "files", folder / "holds"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._files.mkdir(exist_ok=True)
        self._source = source
        self._headroom_bytes = int(limit_bytes * _HEADROOM)
        self._target_bytes = limit_bytes - self._headroom_bytes
        # What is over the target, as far as this process knows. At first it does not.
        self._excess_bytes = limit_bytes + 1
        self._thread = threading.local()

    @contextmanager
    def holding(self) -> Iterator[None]:
        try:
            with self._hold():
                yield
        finally:
            self._evict_if_full()

    def fetch(self, names: Sequence[str], download: Download) -> list[Path]:
        paths = {name: self._path(name) for name in names}
        with self._hold() as hold:
            with locked(self._files, fcntl.LOCK_SH):
                missing = [name for name, path in paths.items() if not _pin(path, hold)]
            with ThreadPoolExecutor(PARALLEL_DOWNLOADS) as pool:
                list(pool.map(lambda name: self._add(name, hold, download), missing))
            self._evict_if_full()
        return [paths[name] for name in names]

    def forget(self, names: Sequence[str]) -> None:
        """A file that is in use stays, and is evicted in its turn."""
        with locked(self._files, fcntl.LOCK_EX):
            for path in map(self._path, names):
                with suppress(FileNotFoundError):
                    if path.stat().st_nlink == 1:
                        path.unlink()

    def _path(self, name: str) -> Path:
        digest = hashlib.sha256(f"{self._source} {name}".encode()).hexdigest()
        return self._files / f"{own_name(digest)}{PurePosixPath(name).suffix[:16]}"

    @contextmanager
    def _hold(self) -> Iterator[Path]:
        """This thread's outermost hold."""
        with ExitStack() as stack:
            if not hasattr(self._thread, "hold"):
                self._thread.hold = stack.enter_context(scratch_folder(self._holds))
                stack.callback(delattr, self._thread, "hold")
            yield self._thread.hold

    def _add(self, name: str, hold: Path, download: Download) -> None:
        path = self._path(name)
        with (hold / f"{path.name}.download").open("wb") as file:
            download(name, file)
            file.flush()
            # Otherwise a power cut could leave a short file under the right name.
            os.fsync(file.fileno())
            with locked(self._files, fcntl.LOCK_EX):
                with suppress(FileExistsError):
                    path.hardlink_to(file.name)
                    self._excess_bytes += file.tell()
                _pin(path, hold)
        Path(file.name).unlink()

    def _evict_if_full(self) -> None:
        if self._excess_bytes <= self._headroom_bytes:
            return
        with locked(self._files, fcntl.LOCK_EX):
            entries = [(path.stat(), path) for path in own_entries(self._files)]
            excess_bytes = sum(status.st_size for status, _ in entries) - self._target_bytes
            for status, path in sorted(entries, key=lambda entry: entry[0].st_atime_ns):
                if excess_bytes > 0 and status.st_nlink == 1:
                    path.unlink()
                    excess_bytes -= status.st_size
            # Other processes add files too, so free space is not counted on.
            self._excess_bytes = max(excess_bytes, 0)


def _pin(path: Path, hold: Path) -> bool:
    """Whether the file is cached. Its access time is set by hand, as many mounts do not keep it."""
    try:
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
        with suppress(FileExistsError):
            (hold / path.name).hardlink_to(path)
    except FileNotFoundError:
        return False
    return True
