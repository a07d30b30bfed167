"""CSV that is safe to open in a spreadsheet."""

import csv
import re
import sys

import duckdb

from npuscope.escaping import as_cells

_BATCH_ROWS = 10_000
_PLAIN_TYPE = re.compile(r"u?(tiny|small|big)int|u?integer|hugeint|float|double|decimal|boolean|varchar")


def with_plain_types(result: duckdb.DuckDBPyRelation) -> duckdb.DuckDBPyRelation:
    """DuckDB spells out all but numbers and text. Python has no value for some, such as a time in nanoseconds."""
    is_plain = [bool(_PLAIN_TYPE.fullmatch(kind.id)) for kind in result.types]
    if all(is_plain):
        return result
    # By position, as names can repeat.
    columns = [f"#{place}" if plain else f"#{place}::VARCHAR" for place, plain in enumerate(is_plain, 1)]
    return result.select(
        *(duckdb.SQLExpression(sql).alias(name) for sql, name in zip(columns, result.columns, strict=True))
    )


def write_csv(result: duckdb.DuckDBPyRelation) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(as_cells(result.columns))
    for batch in result.to_arrow_reader(_BATCH_ROWS):
        writer.writerows(map(as_cells, zip(*(column.to_pylist() for column in batch.columns), strict=True)))
