"""Removes the environment variables that are not kept from runs that earlier parsers stored.

Only the settings table has them. It lies in each capture's bundle, and in each run's merged file.
"""

import logging
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import sqlalchemy as sa

from npuscope.errors import UnavailableError
from npuscope.job_environment import KEPT_VARIABLES
from npuscope.store.database import Database
from npuscope.store.files import Files, scratch_folder
from npuscope.store.schema import captures
from npuscope.store.settings import StoreSettings
from npuscope.store.table_files import parquet_writer
from npuscope.tables.job import SETTINGS

logger = logging.getLogger(__name__)

# Parsers up to this version stored every variable whose name did not look like a secret's.
_LAST_UNFILTERED_VERSION = 3
# A file under this prefix says that the store has been scrubbed.
_MARKER = "scrubbed"
_FILES_AT_ONCE = 64

# Writes a scrubbed copy of the first file to the second, and says whether one was needed.
Rewrite = Callable[[Path, Path], bool]


def kept_settings(source: pa.Table | duckdb.DuckDBPyRelation) -> pa.Table:
    """For queries, which can come before the scrub or read a cached file from before it."""
    return _kept(source if isinstance(source, pa.Table) else source.to_arrow_table())


def scrub_stored_runs(database: Database, files: Files, settings: StoreSettings) -> None:
    """Costs one query in a store that needs nothing. If it cannot finish, the next call tries again."""
    with database.reading() as connection:
        has_unfiltered = sa.exists().where(captures.c.parser_version <= _LAST_UNFILTERED_VERSION)
        if not connection.scalar(sa.select(has_unfiltered)):
            return
    try:
        if files.list_tree(_MARKER):
            return
        # The files are listed, not looked up, so that those of a killed parse are found too.
        _rewrite(files, settings, _listed(files, "captures", "compact.arrow"), _scrub_bundle)
        _rewrite(files, settings, _listed(files, "merged", "settings.parquet"), _scrub_merged)
        with scratch_folder(settings) as scratch:
            (scratch / "marker").touch()
            files.put({f"{_MARKER}/environment": scratch / "marker"})
    except (OSError, UnavailableError) as error:
        # A store that is read-only or full must still open.
        logger.warning("cannot yet remove unlisted environment variables from the store's files: %s", error)


def _listed(files: Files, prefix: str, name: str) -> list[str]:
    return [file.key for file in files.list_tree(prefix) if file.key.endswith(f"/{name}")]


def _rewrite(files: Files, settings: StoreSettings, keys: Sequence[str], rewrite: Rewrite) -> None:
    for batch in batched(keys, _FILES_AT_ONCE, strict=False):
        with scratch_folder(settings) as scratch:
            copies = {}
            with files.holding():
                for number, (key, path) in enumerate(zip(batch, files.fetch(batch), strict=True)):
                    try:
                        if rewrite(path, scratch / str(number)):
                            copies[key] = scratch / str(number)
                    except pa.ArrowInvalid:
                        logger.warning("%s is damaged, so it may still hold environment variables", key)
            # Outside the hold, or the cache would keep the files that these replace.
            files.put(copies)


def _scrub_bundle(path: Path, copy: Path) -> bool:
    """The other tables are copied byte for byte, whatever their columns."""
    with pa.memory_map(str(path)) as mapped:
        bundle = pa.ipc.open_file(mapped).read_all()
        if SETTINGS.name not in bundle.column_names:
            return False
        schema, message = bundle[SETTINGS.name].to_pylist()
        rows = pa.ipc.read_record_batch(pa.py_buffer(message), pa.ipc.read_schema(pa.py_buffer(schema)))
        if len(kept := _kept(rows)) == len(rows):
            return False
        column = pa.array([schema, kept.serialize().to_pybytes()], pa.large_binary())
        bundle = bundle.set_column(bundle.column_names.index(SETTINGS.name), SETTINGS.name, column)
        with pa.ipc.new_file(str(copy), bundle.schema) as writer:
            writer.write_table(bundle)
    return True


def _scrub_merged(path: Path, copy: Path) -> bool:
    with pq.ParquetFile(path) as file:
        rows = file.read()
    if len(kept := _kept(rows)) == len(rows):
        return False
    with parquet_writer(SETTINGS, copy) as writer:
        writer.write_table(SETTINGS.of(kept))
    return True


def _kept[Rows: (pa.Table, pa.RecordBatch)](rows: Rows) -> Rows:
    is_listed = pc.is_in(rows["name"], pa.array(KEPT_VARIABLES, pa.string()))
    return rows.filter(pc.or_(pc.not_equal(rows["kind"], "environment"), is_listed))
