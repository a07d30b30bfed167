"""Temporary folders that a killed process does not leak.

A process holds a lock on each of its folders, so one without a lock is abandoned. The user may keep things beside
them, so each has a name that only npuscope gives. Locks do not reach other machines: use a local disk.
"""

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
    return [path for path in parent.glob("npuscope-tmp-*") if _OWN_NAME.fullmatch(path.name)]


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    """A private folder for the block. It first removes those that dead processes left in `parent`."""
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    remove_abandoned(parent)
    with ExitStack() as stack:
        while True:
            folder = parent / own_name(uuid.uuid4().hex)
            folder.mkdir(mode=0o700)
            with suppress(FileNotFoundError):
                stack.enter_context(locked(folder, fcntl.LOCK_EX))
            # Until it was locked, another process could take it for abandoned.
            if folder.exists():
                break
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def remove_abandoned(parent: Path) -> None:
    for folder in own_entries(parent):
        with suppress(OSError), locked(folder, fcntl.LOCK_EX | fcntl.LOCK_NB):
            shutil.rmtree(folder)


@contextmanager
def locked(folder: Path, mode: int) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)
