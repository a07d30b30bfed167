"""Starts a job's profiler through torch_npu's dynamic-profile config, the file in the job's PROF_CONFIG_PATH.

A rank acts on the config when its time of change, in whole seconds, is later than any that the rank has seen. So an
order goes into a new file, while the user's own waits under another name. Renaming that one back restores its content,
owner and time at once: the job never sees it as new, and a collector that was killed has nothing to remember.
"""

import fcntl
import json
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from npuscope.escaping import as_text
from npuscope.v1.nodes_pb2 import CaptureOrder
from npuscope_collector.finishing import EXPORT_ORDERED

_CONFIG = "profiler_config.json"
_SAVED = f"{_CONFIG}.saved-by-npuscope"
_NEW = f"{_CONFIG}.npuscope-new"
_LOCK = ".npuscope-lock"
_RUN_KEY, _ORDER_KEY = "npuscope_run", "npuscope_order"
# The job captures nothing for a step that has passed, which includes its default of 0.
_NEXT_STEP = -1
_LARGEST_CONFIG_BYTES = 1 << 20
_OVER_A_SECOND_S = 1.05


@dataclass(frozen=True)
class Jobs:
    """Each folder in `config_dir` is a job's PROF_CONFIG_PATH, named for it. With `only`, it is itself that job's."""

    config_dir: Path
    # A watched folder, as the job sees it.
    capture_dir: Path
    only: str | None = None

    def folders(self) -> dict[str, Path]:
        """By job, whether or not one runs."""
        if self.only:
            return {self.only: self.config_dir.resolve()}
        return {as_text(path.name): path for path in sorted(self.config_dir.glob("*/")) if not path.is_symlink()}


def has_config(folder: Path) -> bool:
    """The job itself makes the file, so it shows that the job can be profiled."""
    with suppress(OSError):
        return stat.S_ISREG((folder / _CONFIG).lstat().st_mode)
    return False


def pass_on(order: CaptureOrder, folder: Path, capture_dir: Path) -> int:
    """Returns the config's new time of change. Raises BlockingIOError while another collector works on the folder.

    Collectors that share the folder trigger the job once between them.
    """
    with _opened(folder) as config:
        if config.order_id() != order.id:
            with config.locked():
                if config.order_id() != order.id:
                    config.put_back()
                    config.replace(json.dumps(_config(order, capture_dir), indent=1).encode())
        return config.changed_ns()


def put_back(folder: Path, is_wanted: Callable[[str], bool]) -> None:
    """Restores the user's config, unless `is_wanted` says yes to the identifier of the order in its place."""
    if os.path.lexists(folder / _SAVED):
        with _opened(folder) as config:
            if is_wanted(order_id := config.order_id()):
                return
            with config.locked():
                if config.order_id() == order_id:
                    config.put_back()


@contextmanager
def _opened(folder: Path) -> Iterator[_ConfigFolder]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield _ConfigFolder(descriptor)
    finally:
        os.close(descriptor)


class _ConfigFolder:
    """The job can change it at any time, so files are reached through its descriptor, and never through a link."""

    def __init__(self, descriptor: int) -> None:
        self._at = descriptor

    @contextmanager
    def locked(self) -> Iterator[None]:
        with self._open(_LOCK, "ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield

    def order_id(self) -> str:
        """Empty if the config is the user's."""
        with suppress(FileNotFoundError, ValueError, LookupError, TypeError, RecursionError):
            with self._open(_CONFIG, "rb") as file:
                content = file.read(_LARGEST_CONFIG_BYTES)
            return str(json.loads(content)["metadata"][_ORDER_KEY])
        return ""

    def changed_ns(self) -> int:
        return os.lstat(_CONFIG, dir_fd=self._at).st_mtime_ns

    def replace(self, content: bytes) -> None:
        os.link(_CONFIG, _SAVED, src_dir_fd=self._at, dst_dir_fd=self._at, follow_symlinks=False)
        users = os.lstat(_SAVED, dir_fd=self._at)
        with self._open(_NEW, "xb") as file:
            file.write(content)
            file.flush()
            # The job may have seen another change in this very second.
            time.sleep(_OVER_A_SECOND_S)
            os.utime(file.fileno())
            if os.fstat(file.fileno()).st_mtime < users.st_mtime + 1:
                os.utime(file.fileno(), (users.st_mtime + 1, users.st_mtime + 1))
            # Where the file cannot be given to the job's user, the job can still read it.
            os.fchmod(file.fileno(), 0o644)
            with suppress(PermissionError):
                os.fchown(file.fileno(), users.st_uid, users.st_gid)
            os.fsync(file.fileno())
        os.rename(_NEW, _CONFIG, src_dir_fd=self._at, dst_dir_fd=self._at)

    def put_back(self) -> None:
        """A config that the user has written since the order is newer than the saved one, and stays."""
        if self.order_id() or not os.access(_CONFIG, os.F_OK, dir_fd=self._at):
            with suppress(FileNotFoundError):
                os.rename(_SAVED, _CONFIG, src_dir_fd=self._at, dst_dir_fd=self._at)
        for name in (_NEW, _SAVED):
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=self._at)

    def _open(self, name: str, mode: str) -> IO[bytes]:
        def opener(path: str, flags: int) -> int:
            return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=self._at)

        return open(name, mode, opener=opener)


def _config(order: CaptureOrder, capture_dir: Path) -> dict[str, Any]:
    return {
        "activities": ["CPU", "NPU"],
        "prof_dir": str(capture_dir),
        "analyse": not order.raw,
        "async_mode": not order.raw,
        "record_shapes": False,
        "profile_memory": False,
        "with_stack": False,
        "with_flops": False,
        "with_modules": False,
        "active": order.step_count,
        "warmup": 0,
        "start_step": order.start_step if order.HasField("start_step") else _NEXT_STEP,
        "is_rank": False,
        "rank_list": [],
        "experimental_config": {
            "profiler_level": "Level1",
            "aic_metrics": "PipeUtilization",
            "gc_detect_threshold": 1.0,
            "data_simplification": True,
            "export_type": ["text"],
        },
        "metadata": {_RUN_KEY: order.run, _ORDER_KEY: order.id} | ({} if order.raw else {EXPORT_ORDERED: "ordered"}),
    }
