"""The store's files. Each is written once, under a key such as `captures/<digest>-<random>/kernels.parquet`."""

import os
import secrets
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from npuscope import scratch
from npuscope.environment import require_cluster_extra
from npuscope.store.settings import StoreSettings


@dataclass(frozen=True)
class StoredFile:
    key: str
    size_bytes: int


class Files(Protocol):
    def put(self, sources: Mapping[str, Path]) -> None:
        """Moves finished files from a scratch folder to their keys in the store, each whole or not at all."""

    def fetch(self, keys: Sequence[str]) -> list[Path]:
        """Local paths from which the files can be read. Fetch and read them inside `holding()`."""

    def holding(self) -> AbstractContextManager[None]:
        """What this thread fetches in the block stays on the local disk until the block ends."""

    def list_tree(self, prefix: str) -> list[StoredFile]:
        """Every file whose key starts with `prefix/`, in order of key."""

    def delete_tree(self, prefix: str) -> None:
        """Removes every file whose key starts with `prefix/`."""


class LocalFiles:
    def __init__(self, root: Path, *, durable: bool = False) -> None:
        self._root = root
        self._durable = durable

    def put(self, sources: Mapping[str, Path]) -> None:
        # Each folder on the way, from the data folder down.
        folders = sorted({folder for key in sources for folder in Path(self._root.name, key).parents})
        for folder in folders:
            (self._root.parent / folder).mkdir(mode=0o700, exist_ok=True)
        for key, source in sources.items():
            source.chmod(0o600)
            if self._durable:
                _sync(source)
            source.replace(self._root / key)
        if self._durable:
            # Any of them may be new, made here or by another writer that has not synced it yet.
            for folder in reversed(folders):
                _sync(self._root.parent / folder)

    def fetch(self, keys: Sequence[str]) -> list[Path]:
        return [self._root / key for key in keys]

    def holding(self) -> AbstractContextManager[None]:
        return nullcontext()

    def list_tree(self, prefix: str) -> list[StoredFile]:
        found = []
        for folder, _, names in os.walk(self._root / prefix):
            for path in (Path(folder, name) for name in names):
                with suppress(FileNotFoundError):
                    found.append(StoredFile(str(path.relative_to(self._root)), path.stat().st_size))
        return sorted(found, key=lambda file: file.key)

    def delete_tree(self, prefix: str) -> None:
        shutil.rmtree(self._root / prefix, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def open_files(settings: StoreSettings) -> Files:
    if settings.s3:
        require_cluster_extra("S3_URL", "boto3")
        from npuscope.store.bucket.s3 import open_s3

        return open_s3(settings.s3, settings.data_dir / "cache")
    return LocalFiles(settings.data_dir / "files", durable=settings.durable)


def scratch_root(settings: StoreSettings) -> Path:
    return settings.data_dir / "scratch"


def scratch_folder(settings: StoreSettings) -> AbstractContextManager[Path]:
    """A temporary folder on the store's own file system, so that `put` is a rename."""
    return scratch.scratch_folder(scratch_root(settings))


def new_folder(kind: Literal["received", "captures", "merged"], name: str) -> str:
    """A prefix that was never used before, so that no deletion under way, however slow, can reach it."""
    return f"{kind}/{name}-{secrets.token_hex(4)}"


def table_key(folder: str, table: str) -> str:
    return f"{folder}/{table}.parquet"


def bundle_key(folder: str) -> str:
    return f"{folder}/compact.arrow"
