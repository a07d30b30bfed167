"""Keeps a database and its files together. Each holds the store's id, and every process compares them.

The files hold it as the name of an empty file, so one listing reads it. This imports nothing heavy, as workers use it.
"""

from functools import cache

from npuscope.errors import UnavailableError
from npuscope.store.files import Files, open_files, scratch_folder
from npuscope.store.settings import StoreSettings

_PREFIX = "identity"
SAME_SETTINGS = "give every process of one store the same NPUSCOPE_DATABASE_URL and NPUSCOPE_S3_... or --data-dir"


def ids_of_files(files: Files) -> set[str]:
    return {file.key.removeprefix(f"{_PREFIX}/") for file in files.list_tree(_PREFIX)}


def mark_files(settings: StoreSettings, store_id: str) -> None:
    with scratch_folder(settings) as scratch:
        (scratch / "id").touch()
        open_files(settings).put({f"{_PREFIX}/{store_id}": scratch / "id"})


def describe_files_place(settings: StoreSettings) -> str:
    if s3 := settings.s3:
        return f"s3://{s3.bucket}/{s3.prefix}{f' at {s3.endpoint}' if s3.endpoint else ''}"
    return str(settings.data_dir / "files")


def worker_settings(store_id: str) -> StoreSettings:
    """A worker's settings. If they are another store's, its task is not to blame and can be tried again."""
    settings = StoreSettings.for_server()
    _check_worker(settings, store_id)
    return settings


@cache
def _check_worker(settings: StoreSettings, store_id: str) -> None:
    if store_id not in ids_of_files(open_files(settings)):
        place = describe_files_place(settings)
        raise UnavailableError(f"a worker looks for files in {place}, which is not its parser's store; {SAME_SETTINGS}")
