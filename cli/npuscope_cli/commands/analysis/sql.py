"""npuscope sql"""

import csv
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING, Annotated

import typer

from npuscope.escaping import as_cells
from npuscope_cli.options import DataDirOption, RunOption, ServerOption, TunerOption

if TYPE_CHECKING:
    import pyarrow as pa

app = typer.Typer()
_MOST_TERMINAL_ROWS = 200


@app.command()
def sql(
    query: Annotated[str, typer.Argument(help="DuckDB SQL. SHOW TABLES lists the tables.")],
    run: RunOption = "",
    data_dir: DataDirOption = None,
    server: ServerOption = None,
    tuner: TunerOption = None,
) -> None:
    """Query a stored run's tables. Prints CSV when piped."""
    from npuscope.client import Client
    from npuscope.v1.query_pb2 import QueryRequest
    from npuscope_cli.mesh import open_store

    is_piped = not sys.stdout.isatty()
    request = QueryRequest(run=run, sql=query, plain_types=True, row_limit=0 if is_piped else _MOST_TERMINAL_ROWS + 1)
    with ExitStack() as stack:
        if server:
            client = stack.enter_context(Client.connect(server, tuner))
        else:
            # Only this service, as loading the others would take longer than most queries.
            from npuscope_report.sql.local import local_query_service

            store = stack.enter_context(closing(open_store(data_dir, must_exist=True)))
            client = Client.in_process([local_query_service(store)])
        pieces = stack.enter_context(closing(client.query_in_pieces(request)))
        (_write_csv if is_piped else _print_first_rows)(pieces)


def _write_csv(pieces: Iterable[pa.Table]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    for number, piece in enumerate(pieces):
        if number == 0:
            writer.writerow(as_cells(piece.column_names))
        writer.writerows(map(as_cells, _rows(piece)))


def _print_first_rows(pieces: Iterable[pa.Table]) -> None:
    from npuscope_cli.output import print_table

    if found := list(pieces):
        rows = [row for piece in found for row in _rows(piece)]
        print_table(found[0].column_names, rows[:_MOST_TERMINAL_ROWS])
        if len(rows) > _MOST_TERMINAL_ROWS:
            print(f"These are the first {_MOST_TERMINAL_ROWS} rows. Pipe the output for all.", file=sys.stderr)


def _rows(piece: pa.Table) -> Iterator[tuple[object, ...]]:
    return zip(*(column.to_pylist() for column in piece.columns), strict=True)
