"""Temporary files and folders. The user may keep things beside them, so each has a name that only npuscope gives."""

import fcntl
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

_OWN_NAME = re.compile(r"npuscope-tmp-[0-9a-f]{32}(\.[^.]*)?")


def own_name(hexadecimal: str) -> str:
    return f"npuscope-tmp-{hexadecimal[:32]}"


def own_entries(parent: Path) -> list[Path]:
    """All that may be deleted from a folder."""
    return [path for path in parent.glob("*") if _OWN_NAME.fullmatch(path.name)]


@contextmanager
def temporary_folder(parent: Path) -> Iterator[Path]:
    folder = parent / own_name(uuid.uuid4().hex)
    folder.mkdir(mode=0o700, parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def owned_folder(parent: Path) -> Iterator[Path]:
    """A temporary folder. If its process is killed, the next one made beside it removes it. Only for local disks."""
    parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with locked(parent, fcntl.LOCK_EX):
            for other in own_entries(parent):
                with suppress(OSError), locked(other, fcntl.LOCK_EX | fcntl.LOCK_NB):
                    shutil.rmtree(other)
            folder = stack.enter_context(temporary_folder(parent))
            stack.enter_context(locked(folder, fcntl.LOCK_EX))
        yield folder


@contextmanager
def locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
