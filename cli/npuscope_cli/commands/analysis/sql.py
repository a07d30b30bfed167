"""npuscope sql"""

import os
import re
import sys
from contextlib import closing
from typing import Annotated

import typer

from npuscope.errors import InvalidInputError
from npuscope_cli.options import DataDirOption, RunOption, is_typed

app = typer.Typer()
_MOST_TERMINAL_ROWS = 200
# DuckDB goes on to suggest one of its own tables, as it is given only those of ours that the query names.
_ABSENT_TABLE = re.compile(r"^Catalog Error: Table with name (.+?) does not exist")


@app.command()
def sql(
    context: typer.Context,
    query: Annotated[str, typer.Argument(help="DuckDB SQL. SHOW TABLES lists the tables.")],
    run: RunOption = "",
    data_dir: DataDirOption = None,
) -> None:
    """Query a stored run's tables. Prints CSV when piped."""
    if os.environ.get("NPUSCOPE_SERVER") and not is_typed(context, "data_dir"):
        raise InvalidInputError("NPUSCOPE_SERVER is set, but sql cannot ask a server; give the store's --data-dir")

    import duckdb

    from npuscope.escaping import printable
    from npuscope.store.run_data import table_names
    from npuscope_cli.csv_output import with_plain_types, write_csv
    from npuscope_cli.mesh import open_store
    from npuscope_cli.output import print_table

    with closing(open_store(data_dir, must_exist=True)) as store:
        lists_tables = "tables" in query.lower()
        with store.open_run(run).cursor(" ".join(table_names()) if lists_tables else query) as cursor:
            try:
                result = cursor.sql(query)
                if result is None:
                    return
                result = with_plain_types(result)
                if not sys.stdout.isatty():
                    write_csv(result)
                    return
                rows = result.limit(_MOST_TERMINAL_ROWS + 1).fetchall()
            except duckdb.Error as error:
                message = " ".join(str(error).partition("\n\nLINE")[0].split())
                if absent := _ABSENT_TABLE.search(message):
                    message = f"there is no table named {absent[1]}; the tables are {', '.join(table_names())}"
                raise InvalidInputError(printable(message)) from error
            print_table(result.columns, rows[:_MOST_TERMINAL_ROWS])
            if len(rows) > _MOST_TERMINAL_ROWS:
                print(f"These are the first {_MOST_TERMINAL_ROWS} rows. Pipe the output for all.", file=sys.stderr)
