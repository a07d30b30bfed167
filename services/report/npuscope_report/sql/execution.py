"""Runs a query, and cuts its result into messages."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa

from npuscope.errors import InvalidInputError, LimitError
from npuscope.model.views import VIEWS, View, views_named
from npuscope.store.run_data import RunData, table_names
from npuscope.v1.query_pb2 import QueryRequest, QueryResponse

_BATCH_ROWS = 50_000
# Well under the 4 MiB that a gRPC client accepts by default.
_MESSAGE_BYTES = 2 << 20
_PLAIN_TYPE = re.compile(r"u?(tiny|small|big)int|u?integer|hugeint|float|double|decimal|boolean|varchar")
# DuckDB goes on to suggest one of its own tables, as it is given only those of ours that the query names.
_ABSENT_TABLE = re.compile(r"^Catalog Error: Table with name (.+?) does not exist")


@contextmanager
def query_cursor(run: RunData, sql: str, *, through_arrow: bool = False) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection with the tables that the query needs, whose errors are meant for the user."""
    lists_tables = "tables" in sql.lower()
    # A view takes time to work out, and a listing needs only its columns.
    views = {view.name: _without_rows(view) for view in VIEWS if lists_tables} | views_named(run, sql)
    with run.cursor(" ".join(table_names()) if lists_tables else sql, through_arrow=through_arrow) as cursor:
        for name, rows in views.items():
            cursor.register(name, rows)
        try:
            yield cursor
        except (duckdb.Error, OSError) as error:
            # Once rows flow, DuckDB's errors come through Arrow, as an OSError.
            message = " ".join(str(error).partition("\n\nLINE")[0].split())
            if message.startswith("Out of Memory"):
                raise LimitError("the query ran out of memory; narrow it to fewer ranks, steps or columns") from error
            if absent := _ABSENT_TABLE.search(message):
                names = sorted([*table_names(), *(view.name for view in VIEWS)])
                message = f"there is no table named {absent[1]}; the tables are {', '.join(names)}"
            raise InvalidInputError(message) from error


def result_batches(cursor: duckdb.DuckDBPyConnection, request: QueryRequest) -> Iterator[pa.RecordBatch]:
    """None for a statement without a result, and an empty one for a result without rows."""
    if request.row_limit < 0:
        raise InvalidInputError("row_limit must not be negative")
    if (result := cursor.sql(request.sql)) is None:
        return
    if request.row_limit:
        result = result.limit(request.row_limit)
    reader = (_with_plain_types(result) if request.plain_types else result).to_arrow_reader(_BATCH_ROWS)
    yield next(reader, pa.RecordBatch.from_pylist([], reader.schema))
    yield from reader


def as_responses(batch: pa.RecordBatch) -> Iterator[QueryResponse]:
    if batch.nbytes > _MESSAGE_BYTES and (half := len(batch) // 2):
        yield from as_responses(batch[:half])
        yield from as_responses(batch[half:])
        return
    stream = pa.BufferOutputStream()
    with pa.ipc.new_stream(stream, batch.schema) as writer:
        writer.write_batch(batch)
    yield QueryResponse(arrow=stream.getvalue().to_pybytes())


def _without_rows(view: View) -> pa.Table:
    return pa.schema((column.name, column.type) for column in view.columns).empty_table()


def _with_plain_types(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """DuckDB spells out all but numbers and text. Python has no value for some, such as a time in nanoseconds."""
    is_plain = [bool(_PLAIN_TYPE.fullmatch(kind.id)) for kind in result.types]
    if all(is_plain):
        return result
    # By position, as names can repeat.
    columns = [f"#{place}" if plain else f"#{place}::VARCHAR" for place, plain in enumerate(is_plain, 1)]
    return result.select(
        *(duckdb.SQLExpression(sql).alias(name) for sql, name in zip(columns, result.columns, strict=True))
    )
