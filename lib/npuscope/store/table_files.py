"""A capture's tables as files: Parquet for each event table, and one bundle for all the compact ones.

A compact table has few rows, so a file of its own would cost more to write and open than its rows do. The bundle is an
Arrow file with a column for each table, which holds two Arrow messages: its schema, and its rows.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from npuscope.store.files import Files, bundle_key, table_key
from npuscope.tables import all_tables
from npuscope.tables.schema import Home, Table

_BUFFER_BYTES = 2**16


def put_tables(files: Files, tables: Mapping[Table, pa.Table], folder: str, scratch: Path) -> None:
    filled = {table: rows for table, rows in tables.items() if len(rows)}
    written = {}
    for table, rows in filled.items():
        if table.home is Home.EVENTS:
            with parquet_writer(table, scratch / table.name) as writer:
                writer.write_table(rows)
            written[table_key(folder, table.name)] = scratch / table.name
    if compact := {table.name: _serialized(rows) for table, rows in filled.items() if table.home is Home.COMPACT}:
        bundle = pa.table(compact)
        with _buffered(scratch / "bundle") as file, pa.ipc.new_file(file, bundle.schema) as writer:
            writer.write_table(bundle)
        written[bundle_key(folder)] = scratch / "bundle"
    files.put(written)


def lacks_files(files: Files, folder: str, row_counts: Mapping[str, int]) -> bool:
    homes = {name: all_tables()[name].home for name, count in row_counts.items() if count}
    keys = {
        table_key(folder, name) if home is Home.EVENTS else bundle_key(folder)
        for name, home in homes.items()
        if home is not Home.DATABASE
    }
    return not keys.issubset(file.key for file in files.list_tree(folder))


@contextmanager
def parquet_writer(table: Table, path: Path) -> Iterator[pq.ParquetWriter]:
    repeating = [name for name in table.schema.names if not name.endswith(("_ns", "_ratio"))]
    options = {"store_schema": False, "use_dictionary": repeating, "write_statistics": ["rank", "step"]}
    with _buffered(path) as file, pq.ParquetWriter(file, table.schema, **options) as writer:
        yield writer


def _buffered(path: Path) -> pa.NativeFile:
    """Arrow would make several system calls for each column."""
    return pa.output_stream(path, compression=None, buffer_size=_BUFFER_BYTES)


def read_bundles(bundles: Iterable[Path], tables: Collection[Table]) -> dict[Table, pa.Table]:
    """The rows of those tables that any of the bundles has."""
    parts = defaultdict(list)
    for path in bundles:
        # `to_pylist` copies, which lets the map go: a process may hold only some 65,000 of them.
        with pa.memory_map(str(path)) as mapped:
            bundle = pa.ipc.open_file(mapped).get_batch(0)
            names = set(bundle.schema.names)
            for table in (table for table in tables if table.name in names):
                schema, rows = bundle[table.name].to_pylist()
                parts[table].append((schema, rows))
    return {table: _joined(table, found) for table, found in parts.items()}


def _joined(table: Table, parts: list[tuple[bytes, bytes]]) -> pa.Table:
    """Captures that different versions parsed can differ in their columns."""
    joined = []
    for stored, like in groupby(parts, key=itemgetter(0)):
        schema = pa.ipc.read_schema(pa.py_buffer(stored))
        batches = [pa.ipc.read_record_batch(pa.py_buffer(rows), schema) for _, rows in like]
        joined.append(table.of(pa.Table.from_batches(batches).combine_chunks()))
    return pa.concat_tables(joined)


def _serialized(rows: pa.Table) -> pa.Array:
    (batch,) = rows.combine_chunks().to_batches()
    return pa.array([rows.schema.serialize().to_pybytes(), batch.serialize().to_pybytes()], pa.large_binary())
